// What can be done to a session: conclude or resume it, change it, download its log, delete it.

import { call, readBlob, sessionPath } from "../common/api.js";
import { loadChoices } from "../common/choices.js";
import { ask } from "../common/dialogs.js";
import { h, saveFile, setText } from "../common/dom.js";
import { count, listed, plural, quoted } from "../common/format.js";
import { actionButton, field, select } from "../common/forms.js";
import { guardrailsOf } from "./advice.js";
import { settingsFields } from "./settings.js";

const DOWNLOAD = "Download log";

export function sessionActions(name, change, error) {
  let report;
  const action = (label, run) => actionButton("button", label, error, run);

  function conclude(chosen) {
    const active = report.arms.filter((arm) => arm.active).map(({ arm }) => arm);
    const isSafe = (arm) =>
      !["breached", "open"].some((status) => guardrailsOf(report, arm, status).length);
    const advised = [report.advice.arm, report.control].find(
      (arm) => active.includes(arm) && isSafe(arm),
    );
    const choice = select([["", "Choose"], ...active], chosen ?? advised, { required: true });
    const warning = h("p.warning-note", { role: "status" });
    choice.oninput = () => setText(warning, choice.value && riskOfServing(report, choice.value));
    choice.oninput();
    const question = {
      title: "Conclude the session?",
      text: "Everyone will get the arm that you choose, until you resume.",
      controls: [field("Arm to serve", choice), warning],
      verb: "Conclude",
    };
    ask(question, () => change("PATCH", [], { serve: choice.value }));
  }

  function retire(arm) {
    const question = {
      title: `Retire ${quoted(arm)}?`,
      text: "Nobody will get it any more. It keeps its results, and you can restore it.",
      verb: "Retire",
    };
    ask(question, () => change("DELETE", ["arms", arm]));
  }

  async function configure() {
    const { controls, read } = settingsFields(report, await loadChoices());
    ask({ title: "Settings", controls, verb: "Save" }, () => change("PATCH", [], read()));
  }

  async function download() {
    const read = readBlob((bytes) => setText(downloading, `${count(bytes / 1e6)} MB so far…`));
    try {
      const log = await call("GET", sessionPath(name, "decisions"), { read });
      saveFile(`${name}-decisions.csv`, log);
    } finally {
      setText(downloading, DOWNLOAD);
    }
  }

  function remove() {
    const question = {
      title: `Delete ${quoted(name)}?`,
      text: `Its results and its log of ${plural(report.decisions, "decision")} will be lost for good.`,
      verb: "Delete",
      dangerous: true,
    };
    ask(question, async () => {
      await call("DELETE", sessionPath(name));
      location.hash = "#/";
    });
  }

  const resume = () => change("PATCH", [], { serve: null });
  const downloading = action(DOWNLOAD, download);
  const serving = action("", () => (report.serve === null ? conclude() : resume()));
  const buttons = [action("Settings", configure), serving, downloading, action("Delete", remove)];
  return {
    node: h("div.buttons", { hidden: true }, buttons),
    conclude,
    retire,
    restore: (arm) => change("PUT", ["arms", arm], {}),
    configure,
    update(latest) {
      report = latest;
      setText(serving, report.serve === null ? "Conclude" : "Resume");
    },
  };
}

/** What speaks against serving this arm to everyone, or nothing. */
function riskOfServing(report, arm) {
  const { advice, arms, control } = report;
  const [broken, open] = ["breached", "open"].map((status) =>
    guardrailsOf(report, arm, status).map(quoted),
  );
  if (broken.length)
    return `${quoted(arm)} has broken a guardrail: it does proven harm to ${listed(broken)}.`;
  if (open.length)
    return `${quoted(arm)} has not cleared a guardrail: it may do harm to ${listed(open)}.`;
  if (advice.stop) return arm === advice.arm ? "" : `The advice is to serve ${quoted(advice.arm)}.`;
  const rivals = arms.filter((each) => each.active && each.arm !== arm);
  const isLeft = rivals.every((each) => guardrailsOf(report, each.arm, "breached").length);
  if (isLeft) return "";
  return arm === control
    ? "Another arm may still prove better."
    : "It is too early to tell whether this arm is best.";
}
