// Calls to the server. A refusal becomes an Error with the server's cause, and the `fields` that it is about.

export async function call(method, url, body) {
  const json = body !== undefined && !(body instanceof FormData);
  let response;
  try {
    response = await fetch(url, {
      method,
      body: json ? JSON.stringify(body) : body,
      headers: json ? { "Content-Type": "application/json" } : {},
    });
  } catch {
    throw new Error("The server does not answer. Is `p2p serve` still running?");
  }
  if (response.ok) return response;
  if (response.status === 401) throw new Error("This browser is signed out. Open the address that `p2p serve` printed.");
  const problem = await response.json().catch(() => ({}));
  const cause = problem.message ?? problem.detail ?? `The server answered ${response.status}. Its terminal has the cause.`;
  throw Object.assign(new Error(cause), { fields: problem.fields });
}

export async function callJson(method, url, body) {
  const response = await call(method, url, body);
  return response.status === 204 ? null : response.json();
}

export async function fetchDocument(url) {
  return new DOMParser().parseFromString(await (await call("GET", url)).text(), "text/html");
}
