// Ranks operations by the error that they add, and not by the error that they pass on.
import { jsonNumber } from '../../../json.js';
import { sameShape } from '../../../native/comparison.js';
import type { DumpTensor } from '../../../read/dump.js';
import type { Operation } from '../../dataflow.js';
import { groupBy } from '../../group.js';
import { layerOf } from '../modules.js';
import { channelAxis, isCopy, isQuantized, isQuantizer, isWeighted, moduleOf, opOf } from '../ops.js';
import type { Catalog } from '../pair/catalog.js';
import { hookOf } from '../pair/module-values.js';
import type { Entry } from '../pair/table.js';
import type { ErrorSource, ModuleError, Quantizer, Share } from '../report.js';
import { mayAddError } from './jump.js';
import { ownShareOf } from './layer-rows.js';
import { linkTo, type TrailLink } from './trail.js';
import { channelsOf, quantizerOf } from './values.js';

/**
 * An operation may magnify the error of its inputs by itself, as a norm or a softmax does. So many times that error
 * counts as passed on: by one that a converter changed, and by one that is the same on both sides.
 */
const GAIN = { converted: 2, same: 10 };
/** The split of a layer's error is less sure the more of it may have come in, so its own part is discounted by that. */
const DOUBT = 0.5;
const MOST_LISTED = 20;
/** For this many of the worst, the values are read again to find channels and quantizers. */
const MOST_DETAILED = 5;

/** An operation with its share of the error, before the values are looked at. */
interface RankedOperation {
  readonly operation: Operation;
  readonly module: string | null;
  /** The compared value that it leads to. */
  readonly link: TrailLink;
  readonly added: number;
  readonly passed: number;
  readonly isConverted: boolean;
  /** Set if it is itself a quantizer. */
  readonly quantizer?: Quantizer;
}

export interface Ranking {
  readonly sources: ErrorSource[];
  readonly modules: ModuleError[];
  /** Of all operations, and not only of those that are listed. */
  readonly shares: Share[];
  /** How many operations add error because a converter changed them. */
  readonly converted: number;
}

/** What must be added to an independent error of `passed` to give `total`. */
const beyond = (total: number, passed: number): number => (total > passed ? Math.sqrt(total ** 2 - passed ** 2) : 0);

const dynamicQuantizerIn = ({ between }: TrailLink): Operation | undefined =>
  between.find(({ operation }) => opOf(operation) === 'DynamicQuantizeLinear')?.operation;

function partnerOf({ partnerInGraph: partner }: Entry, other: Catalog): DumpTensor | null {
  return partner && other.tensorOf(partner);
}

/** `own` is the side whose graph is followed. */
class Ranker {
  /** By the task's id. Several operations may read what one quantizer gives. */
  readonly #quantizers = new Map<number, RankedOperation | null>();
  readonly #computing: RankedOperation[] = [];

  constructor(
    private readonly own: Catalog,
    private readonly other: Catalog,
  ) {}

  get sources(): RankedOperation[] {
    return [...this.#computing, ...[...this.#quantizers.values()].filter((source) => source !== null)];
  }

  add(link: TrailLink): void {
    const head = link.operation;
    if (!head || link.isOpen) return;
    const operations = [
      ...link.between.map(({ operation }) => operation).sort((x, y) => x.begin.id - y.begin.id),
      head,
    ];
    const quantizers = operations.flatMap((operation) => this.#quantizerAt(operation, link) ?? []);
    const rounded = (input: DumpTensor) =>
      quantizers.find(({ quantizer }) => quantizer?.input === input.name)?.added ?? 0;
    if (quantizers.length > 0 && operations.every((it) => isQuantizer(opOf(it)))) return;

    const passed = Math.max(0, ...link.inputs.map(({ tensor, error }) => Math.hypot(error.rms, rounded(tensor))));
    const counterpart = this.#counterpartOf(link.entry);
    // Each static quantizer of an input is a QuantizeLinear and a DequantizeLinear. Any more are the operation's own.
    const isConverted =
      counterpart && link.between.length === 0
        ? opOf(counterpart) !== opOf(head)
        : operations.filter((it) => isQuantized(opOf(it))).length > 2 * quantizers.length;
    if (!mayAddError(link, isConverted)) return;
    const layers = operations.filter((it) => isWeighted(opOf(it)));
    const added =
      (isConverted && layers.length === 1 ? this.#addedByLayer(layers[0], link, passed) : undefined) ??
      beyond(link.error.rms, passed * (isConverted ? GAIN.converted : GAIN.same));

    const computes = (it: Operation) => !isCopy(opOf(it)) && !isQuantized(opOf(it));
    const operation = layers.at(-1) ?? operations.findLast(computes) ?? head;
    // A converter's new nodes may have lost the module.
    const module = moduleOf(operation) ?? moduleOf(counterpart) ?? moduleOf(head) ?? this.#hookedAt(link.entry);
    this.#computing.push({ operation, module, link, added, passed, isConverted });
  }

  /** From the values, as a layer's gain for error varies too widely for a fixed one. Undefined if they cannot tell. */
  #addedByLayer(layer: Operation, link: TrailLink, passed: number): number | undefined {
    const [input, ...others] = link.inputs.filter(({ error }) => error.precision !== null);
    const { rms } = link.error;
    if (!input || others.length > 0 || passed === 0 || passed + rms === Infinity) return undefined;
    const [inputPartner, outputPartner] = [input, link].map(({ entry }) => partnerOf(entry, this.other));
    // Under static quantization the layer reads the input's dequantized form.
    const read = layer.operands[0]?.tensor;
    const isDequantized = read?.dtype === input.tensor.dtype && sameShape(read.shape, input.tensor.shape);
    const given = isDequantized ? read : input.tensor;
    if (!inputPartner?.stored || !outputPartner?.stored || !given.stored || !link.tensor.stored) return undefined;
    const share = ownShareOf(
      layer,
      { a: given, b: inputPartner },
      { a: link.tensor, b: outputPartner },
      dynamicQuantizerIn(link),
    );
    return Number.isNaN(share) ? undefined : (rms * Math.sqrt(share)) / (1 + DOUBT * (passed / rms) ** 2);
  }

  /** The innermost module under whose name a reference has this output. */
  #hookedAt(entry: Entry): string | null {
    const own = entry.output ?? entry;
    const names = own.partners.map(({ name }) => name).filter((name) => name !== own.name);
    const hooks = this.other.hasSteps ? [] : names.map(hookOf).filter(({ kind }) => kind === 'outputs');
    return hooks.map(({ module }) => module).sort((x, y) => y.length - x.length)[0] || null;
  }

  /** The operation that gives the same value on the other side. */
  #counterpartOf({ partnerInGraph: partner }: Entry): Operation | null {
    const tensor = partner && this.other.tensorInGraph(partner);
    return tensor ? this.other.graph.operationOf(tensor) : null;
  }

  /** A static quantizer of a compared value is a source of its own, and its error is known exactly. */
  #quantizerAt(operation: Operation, link: TrailLink): RankedOperation | null {
    const input = link.inputs.find(({ tensor }) => tensor.sequence === operation.operands[0]?.tensor?.sequence);
    if (opOf(operation) !== 'QuantizeLinear' || !input || operation === link.operation) return null;
    if (!this.#quantizers.has(operation.begin.id)) {
      const quantizer = quantizerOf(operation, this.#activationRange(input.entry, link));
      const module = moduleOf(this.own.graph.operationOf(input.tensor));
      const source = { operation, module, link, passed: input.error.rms, isConverted: true };
      this.#quantizers.set(operation.begin.id, quantizer && { ...source, added: quantizer.error, quantizer });
    }
    return this.#quantizers.get(operation.begin.id) ?? null;
  }

  /** That of the Relu or Clip which the other side has in place of a quantizer, from its values before and after. */
  #activationRange(input: Entry, { entry, operation, between }: TrailLink): number[] | undefined {
    const [before, after] = [input, entry].map((it) => partnerOf(it, this.other)?.stats);
    if (opOf(operation) !== 'DequantizeLinear' || between.length > 1 || !before || !after) return undefined;
    const [min, max] = [after.min ?? 0, after.max ?? 0];
    return [(before.min ?? 0) < min ? min : -Infinity, (before.max ?? 0) > max ? max : Infinity];
  }
}

function detailsOf(
  { link, operation, quantizer }: RankedOperation,
  other: Catalog,
): Pick<ErrorSource, 'channels' | 'quantizer'> {
  if (quantizer) return { channels: null, quantizer };
  const partner = partnerOf(link.entry, other);
  const isMeasured = partner && !link.error.byStatistics && link.error.rms < Infinity && partner.shape.length > 0;
  const dynamic = dynamicQuantizerIn(link);
  return {
    channels: isMeasured ? channelsOf(link.tensor, partner, channelAxis(link.tensor, opOf(operation))) : null,
    quantizer: dynamic ? quantizerOf(dynamic) : null,
  };
}

function alternativesTo({ begin }: Operation, { between, operation }: TrailLink): string[] {
  const layers = [...between.map((hidden) => hidden.operation), operation].filter((it) => isWeighted(opOf(it)));
  return [...new Set(layers.flatMap((layer) => (layer && layer.begin.id !== begin.id ? layer.begin.name : [])))];
}

/** An operation that no converter changed can magnify an error without bound, as the reciprocal of a norm does. */
function isCertain({ link, passed, isConverted, quantizer }: RankedOperation): boolean {
  if (quantizer) return true;
  const mayMagnify = !isConverted && link.error.rms < Infinity && link.inputs.some(({ error }) => !error.agrees);
  return !mayMagnify && link.error.rms > GAIN.converted * passed;
}

/** Independent errors add up as their squares do. Where some are infinite, those share the whole. */
function sharesOf(sources: readonly RankedOperation[]): number[] {
  const isInfinite = sources.some(({ added }) => added === Infinity);
  const powers = sources.map(({ added }) => (isInfinite ? Number(added === Infinity) : added ** 2));
  const total = powers.reduce((sum, power) => sum + power, 0);
  return powers.map((power) => power / total);
}

/** Ranks the operations that give these entries of `own`. */
export function rankSources(entries: readonly Entry[], own: Catalog, other: Catalog): Ranking {
  const ranker = new Ranker(own, other);
  for (const entry of entries) {
    const isWrong = entry.role === 'output' && entry.error?.precision && entry.error.rms > 0;
    const link = isWrong && linkTo(own.tensorOf(entry), own);
    if (link) ranker.add(link);
  }
  const all = ranker.sources
    .filter(({ added }) => added > 0)
    .sort((x, y) => (x.added === y.added ? 0 : y.added - x.added));
  const shares = sharesOf(all);
  const sources = all.slice(0, MOST_LISTED).map((source, at): ErrorSource => {
    const { operation, module, link, added, passed, quantizer } = source;
    return {
      task: operation.begin.name,
      op: opOf(operation),
      module,
      model: operation.begin.model,
      step: operation.begin.step,
      output: quantizer ? operation.outputs[0].name : link.entry.name,
      alternatives: quantizer ? [] : alternativesTo(operation, link),
      added: jsonNumber(added),
      share: shares[at],
      certain: isCertain(source),
      inputError: jsonNumber(passed),
      outputError: jsonNumber(quantizer ? Math.hypot(passed, added) : link.error.rms),
      ...(at < MOST_DETAILED ? detailsOf(source, other) : { channels: null, quantizer: quantizer ?? null }),
    };
  });
  const inModules = all.flatMap(({ module, operation }, at) =>
    module === null ? [] : { model: operation.begin.model, module, share: shares[at] },
  );
  const modules = Array.from(
    groupBy(inModules, ({ module }) => layerOf(module)),
    ([module, parts]) => ({
      module,
      operations: parts.length,
      share: parts.reduce((sum, { share }) => sum + share, 0),
    }),
  ).sort((x, y) => y.share - x.share);
  return { sources, modules, shares: inModules, converted: all.filter(({ isConverted }) => isConverted).length };
}
