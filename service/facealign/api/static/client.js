// Calls to the service, and the curl command that makes the same call.

export class Problem extends Error {
  constructor({ code, detail }) {
    super(detail);
    this.code = code;
  }
}

export class Client {
  key = "";

  async get(path) {
    return (await this.#fetch(path)).json();
  }

  async align(photo, query) {
    return (await this.#fetch(`v1/align?${new URLSearchParams(query)}`, photo)).json();
  }

  /** The upright photo as a JPEG, with nothing drawn, for formats that a browser cannot show. */
  async preview(photo, maxSide) {
    return (await this.#fetch(`v1/overlay?max_side=${maxSide}&min_face_size=70000`, photo)).blob();
  }

  curl(filename, query) {
    const shell = (text) => `'${text.replaceAll("'", "'\\''")}'`;
    // curl reads , and ; in a file name as its own syntax unless the name is quoted.
    const field = /^[\w.-]+$/.test(filename)
      ? `image=@${filename}`
      : shell(`image=@"${filename.replace(/["\\]/g, "\\$&")}"`);
    const key = this.key ? ' -H "X-API-Key: $API_KEY"' : "";
    const url = new URL(`v1/align?${new URLSearchParams(query)}`, document.baseURI);
    return `curl${key} -F ${field} ${shell(url.href)}`;
  }

  async #fetch(path, body) {
    const headers = this.key ? { "X-API-Key": this.key } : {};
    const response = await fetch(path, { method: body ? "POST" : "GET", headers, body }).catch(() => {
      throw new Error("The service could not be reached.");
    });
    if (response.ok) return response;
    const detail = `The service answered ${response.status}.`;
    throw new Problem(await response.json().catch(() => ({ detail })));
  }
}
