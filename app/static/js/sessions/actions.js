// What can be done to a whole session: conclude or resume it, download its log, delete it.

import { call, readBlob, sessionPath } from "../common/api.js";
import { confirmed } from "../common/confirm.js";
import { button, h, saveCsv, setText } from "../common/dom.js";
import { count, plural } from "../common/format.js";
import { attempt, field } from "../common/forms.js";

const DOWNLOAD = "Download log";

export function sessionActions(name, change, error) {
  let report;
  const action = (label, run) =>
    button("button", label, (event) => attempt(event.target, error, run));

  async function conclude() {
    const options = report.arms.filter((arm) => arm.active).map(({ arm }) => new Option(arm, arm));
    const choice = h("select", options);
    choice.selectedIndex = Math.max(
      0,
      options.findIndex((option) => option.value === report.leader),
    );
    const warning = report.winner === null ? "There is no winner yet. " : "";
    const agreed = await confirmed({
      title: "Conclude the session?",
      text: `${warning}Everyone will get the arm that you choose, until you resume.`,
      control: field("Arm to serve", choice),
      verb: "Conclude",
    });
    if (agreed) await change("PATCH", [], { serve: choice.value });
  }

  async function resume() {
    await change("PATCH", [], { serve: null });
  }

  async function download() {
    const read = readBlob((bytes) => setText(downloading, `${count(bytes / 1e6)} MB so far…`));
    try {
      const log = await call("GET", sessionPath(name, "decisions"), { read });
      saveCsv(`${name}-decisions.csv`, log);
    } finally {
      setText(downloading, DOWNLOAD);
    }
  }

  async function remove() {
    const agreed = await confirmed({
      title: `Delete “${name}”?`,
      text: `Its results and its log of ${plural(report.decisions, "decision")} will be lost for good.`,
      verb: "Delete",
      dangerous: true,
    });
    if (!agreed) return;
    await call("DELETE", sessionPath(name));
    location.hash = "#/";
  }

  const downloading = action(DOWNLOAD, download);
  const serving = action("", () => (report.serve === null ? conclude() : resume()));
  return {
    node: h("div.buttons", { hidden: true }, serving, downloading, action("Delete", remove)),
    update(latest) {
      report = latest;
      setText(serving, report.serve === null ? "Conclude" : "Resume");
    },
  };
}
