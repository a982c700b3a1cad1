// How the runs hang together: in blocks, or as a mixture.

import { Problem } from "../common/api.js";
import { h } from "../common/dom.js";
import { field, folded, group, numberIn, numberInput } from "../common/forms.js";
import { isNumeric } from "./levels.js";
import { factorChecks } from "./restrictions.js";

const FEW_BLOCKS = 4;

const names = (checks) => checks.read().map(([name]) => name);

/** As even as can be. */
export function blockSizes(runs, blocks) {
  if (2 * blocks > runs) throw new Problem("Blocks: each needs at least two of the runs.");
  return Array.from({ length: blocks }, (_, place) => Math.ceil((runs - place) / blocks));
}

/** A few days say so little of how days vary that intervals for any day would hide the effects. */
export function analysisOfBlocks({ blocks, budget, hard_to_change: hard }) {
  return budget && !hard && blocks?.sizes.length <= FEW_BLOCKS ? { fixed_blocks: true } : {};
}

export function blockFields() {
  const [blocks, hard] = [numberInput({ min: 2, step: 1, placeholder: "none" }), factorChecks()];
  const hardField = group(
    "Hard to change",
    hard.node,
    h("p.hint", "These are set once for each block."),
  );
  const hint = "How many days, batches or ovens the runs are spread over.";
  return {
    node: folded("Days or batches (blocks)", field("Blocks", blocks, hint), hardField),
    update(factors) {
      hard.update(factors);
      hardField.hidden = !factors.length;
    },
    read(runs) {
      const held = names(hard);
      if (held.length && !blocks.value) {
        throw new Problem("Blocks: say how many times a hard-to-change factor can be set.");
      }
      if (!blocks.value) return {};
      const sizes = blockSizes(runs, numberIn(blocks));
      return { blocks: { sizes }, hard_to_change: held.length ? held : undefined };
    },
  };
}

export function mixtureFields() {
  const [parts, total] = [factorChecks(), numberInput({ required: true, min: 0, value: 1 })];
  const hint = h("p.hint", "Type each as a range, such as 0 to 1.");
  const fields = [
    group("Ingredients that add up", parts.node, hint),
    field("To a total of", total),
  ];
  return {
    node: folded("A mixture", fields),
    update: (factors) => parts.update(factors.filter(({ spec }) => isNumeric(spec))),
    read() {
      const components = names(parts);
      if (components.length === 1) throw new Problem("Mixture: tick at least two ingredients.");
      return components.length ? { mixture: { components, total: total.valueAsNumber } } : {};
    },
  };
}
