"""Tables, in four steps: `grid`, `roles` from the headings, `rows` by `cells`, and `checks`."""
