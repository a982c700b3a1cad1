// What can be done to a session: conclude or resume it, change it, download its log, delete it.

import { call, readBlob, sessionPath } from "../common/api.js";
import { loadChoices } from "../common/choices.js";
import { ask } from "../common/dialogs.js";
import { h, saveFile, setText } from "../common/dom.js";
import { count, plural, quoted } from "../common/format.js";
import { actionButton, field, select } from "../common/forms.js";
import { breaching } from "./advice.js";
import { settingsFields } from "./settings.js";

const DOWNLOAD = "Download log";

export function sessionActions(name, change, error) {
  let report;
  const action = (label, run) => actionButton("button", label, error, run);

  function conclude(chosen) {
    const active = report.arms.filter((arm) => arm.active).map(({ arm }) => arm);
    const advised = breaching(report).includes(report.leader) ? report.control : report.leader;
    const choice = select(active, chosen ?? advised);
    const warning =
      report.advice.stop || chosen || active.length === 1
        ? ""
        : "It is too early to tell which is best. ";
    const question = {
      title: "Conclude the session?",
      text: `${warning}Everyone will get the arm that you choose, until you resume.`,
      controls: field("Arm to serve", choice),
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
