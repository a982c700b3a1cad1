// How long a new session is likely to take, from a simulation of that very session.

import { call, Problem } from "../common/api.js";
import { card, figures, h } from "../common/dom.js";
import { count, plural } from "../common/format.js";
import { field, latestOnly, numberInput, showFields } from "../common/forms.js";

const RUNS = 15;
const LONGEST = 3_000_000;
const FEWEST_DAYS = 14;
const TYPING_PAUSE = 400;
const DAY = 86_400;

/** `readSession()` gives the body that the form stands for, or throws a Problem. */
export function forecastCard(readSession) {
  let timer;
  const [rate, mean, spread] = [3, 5, 15].map((value) => numberInput({ value, min: 0 }));
  const [gain, daily] = [20, 5000].map((value) => numberInput({ value, min: 0 }));
  const ofRates = h("fieldset", field("Usual rate, in %", rate));
  const ofAmounts = h("fieldset.columns", field("Usual mean", mean), field("Usual spread", spread));
  const [answer, failure] = [h("div.stack", { role: "status" }), h("p.hint")];

  const simulate = latestOnly(answer, failure, async (superseded) => {
    answer.replaceChildren();
    const { arms, policy, reward, duration, traffic } = readSession();
    const isRate = reward.type === "binary";
    const usual = isRate ? rate.valueAsNumber / 100 : mean.valueAsNumber;
    const better = usual * (1 + ((reward.goal === "min" ? -1 : 1) * gain.valueAsNumber) / 100);
    const perDay = daily.valueAsNumber * traffic;
    if (
      !(usual > 0 && better > 0 && gain.valueAsNumber > 0 && perDay > 0) ||
      (isRate && Math.max(usual, better) >= 1)
    ) {
      throw new Problem("Give numbers above 0, and a rate that stays between 0 and 100%.");
    }
    const noise = isRate ? Math.sqrt(usual * (1 - usual)) : spread.valueAsNumber;
    const enough = 500 * arms.length * (noise / (better - usual)) ** 2;
    // With very much traffic, a part of it is enough to show that the duration decides.
    const pace = Math.min(perDay, LONGEST / FEWEST_DAYS);
    const horizon = Math.round(Math.min(Math.max(enough, FEWEST_DAYS * pace, 1000), LONGEST));
    const means = arms.map((_, place) => (place === 1 ? better : usual));
    const truth = { means, noise: isRate ? undefined : noise, horizon, runs: RUNS, seed: 1 };
    const { results } = await call("POST", "v1/simulations", {
      json: { arms, policy, reward, duration, per_day: Math.max(pace, 1), ...truth },
      signal: superseded,
    });
    const until = (label, { median_decisions: simulated }, fewestDays = 0) => {
      if (simulated === null) return [label, "very long", `over ${count(horizon)} visitors`];
      const visitors = Math.max(simulated, fewestDays * perDay);
      const days = Math.ceil(visitors / perDay + reward.window / DAY);
      return [
        label,
        plural(days, "day"),
        `about ${count(Number(visitors.toPrecision(2)))} visitors`,
      ];
    };
    const [{ stop, winner }] = results;
    const safe = until("Safe to stop", stop, Math.min(stop.median_days, duration / DAY));
    answer.append(h("dl.figures", figures([safe, until("A proven lead", winner)])));
  });

  const note = "If the second arm is better by this gain. Half of such tests end sooner.";
  const asked = h("div.columns", field("Gain to find, in %", gain), field("Visitors a day", daily));
  const node = card("How long will it take?", note, ofRates, ofAmounts, asked, answer, failure);

  function update(rewardType) {
    showFields(ofRates, rewardType === "binary");
    showFields(ofAmounts, rewardType !== "binary");
    answer.replaceChildren();
    clearTimeout(timer);
    timer = setTimeout(simulate, TYPING_PAUSE);
  }

  return { node, update };
}
