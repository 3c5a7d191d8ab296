// Requests to the server. A failure is an Error with a sentence for the user, and a `status`.

const NO_ANSWER = "The server does not answer. If it has stopped, run review again and open the " +
  "new address that it prints. Every saved edit is in the label file.";

function fail(message, status) {
  throw Object.assign(new Error(message), { status });
}

const noAnswer = () => fail(NO_ANSWER, 0);

/** Resolves to the answer's body, read as "json" or as "arrayBuffer". */
export async function request(url, kind, options) {
  return (await respond(url, options))[kind]().catch(noAnswer);
}

export async function respond(url, options) {
  const response = await fetch(url, options).catch(noAnswer);
  if (response.ok) return response;
  const answer = await response.json().catch(() => null);
  fail(answer?.error ?? `The server failed (${response.status}).`, response.status);
}

export function get(name, query = {}) {
  return request(`api/${name}?${new URLSearchParams(query)}`, "json");
}

export function post(name, body = {}) {
  const headers = { "Content-Type": "application/json" };
  return request(`api/${name}`, "json", { method: "POST", headers, body: JSON.stringify(body) });
}

/** Makes a `get` that gives null for a call if a later one has been answered already. */
export function inOrder() {
  let [calls, answered] = [0, 0];
  return async (name, query) => {
    const call = ++calls;
    const answer = await get(name, query);
    answered = Math.max(answered, call);
    return call === answered ? answer : null;
  };
}

/** Makes a `get` that gives null, and no error, for a call that a later one has overtaken. */
export function latestOnly() {
  let calls = 0;
  return async (name, query) => {
    const call = ++calls;
    try {
      const answer = await get(name, query);
      return call === calls ? answer : null;
    } catch (error) {
      if (call === calls) throw error;
      return null;
    }
  };
}
