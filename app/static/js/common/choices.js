// What the server offers: its policies, rewards, criteria and models.

import { call } from "./api.js";
import { h, pageHeading } from "./dom.js";
import { poll } from "./poll.js";

let known;

export const loadChoices = async () => (known ??= await call("GET", "v1/choices"));

/** A page whose content is `build(choices, signal)`, once those have come. */
export function withChoices(title, build) {
  return (_, signal) => {
    const content = h("div");
    const loading = new AbortController();
    const { failure } = poll(AbortSignal.any([signal, loading.signal]), async () => {
      content.replaceChildren(build(await loadChoices(), signal));
      loading.abort();
    });
    return h("div.stack", pageHeading(title), failure, content);
  };
}
