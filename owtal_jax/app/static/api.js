// Requests to the server. A failure is an Error with a sentence for the user, and a `status`.

const NO_ANSWER = "The server does not answer. If it has stopped, run review again and open the " +
  "new address that it prints. Every saved edit is in the label file.";

export async function request(url, options) {
  const response = await fetch(url, options).catch(() => null);
  if (response?.ok) return response;
  const answer = await response?.json().catch(() => null);
  const message = answer?.error ??
    (response ? `The server failed (${response.status}).` : NO_ANSWER);
  throw Object.assign(new Error(message), { status: response?.status ?? 0 });
}

export async function get(name, query = {}) {
  return (await request(`api/${name}?${new URLSearchParams(query)}`)).json();
}

export async function post(name, body = {}) {
  const headers = { "Content-Type": "application/json" };
  const options = { method: "POST", headers, body: JSON.stringify(body) };
  return (await request(`api/${name}`, options)).json();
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
