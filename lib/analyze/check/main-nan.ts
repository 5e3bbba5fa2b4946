// The NaN that matters: its origin, what became of it, and which Infs lie behind it.
import type { DumpTensor } from '../../read/dump.js';
import { Ancestry } from '../dataflow/ancestry.js';
import { operationLabel, tensorLabel } from '../finding.js';
import { explainFault, type Scanned } from './explain.js';
import { type Fate, isEvidenceOnly } from './fates.js';
import { infOriginOf, infParents, isMask } from './infs.js';
import type { NaNOrigin } from './report.js';
import { sourceOf } from './source.js';

const isReplayedHalf = (tensor: DumpTensor | undefined): boolean =>
  tensor?.replayed === true && tensor.dtype === 'float16';

/** `inf` is where the Inf behind it began. */
function onlyIn(fate: Fate, inf: DumpTensor | undefined): NaNOrigin['onlyIn'] {
  if (isEvidenceOnly(fate)) return isReplayedHalf(fate.birth.tensor) || isReplayedHalf(inf) ? 'float16' : 'replay';
  // The CPU computes a chain of float16 nodes in float32, so the real run does not overflow there.
  const overflowsInHalf = isReplayedHalf(inf) && inf?.role === 'output';
  return overflowsInHalf && fate.swallowedBy && !fate.isResult ? 'float16' : null;
}

export class MainNaN {
  readonly origin: NaNOrigin;
  readonly #tensor: DumpTensor;
  readonly #scanned: Scanned;
  /** The tensors that brought it an Inf. */
  readonly #infs: Ancestry;
  /** All that went into it. */
  #all: Ancestry | undefined;

  constructor(fate: Fate, scanned: Scanned) {
    const { scan, graph } = scanned;
    const { tensor, index } = fate.birth;
    const { origin, infOperands } = explainFault('NaN', tensor, scanned, index);
    this.#tensor = tensor;
    this.#scanned = scanned;
    this.#infs = new Ancestry(infOperands, (it) => infParents(it, graph, Infinity));
    // Where a mask meets an overflow, the overflow is the one to follow.
    const inf = this.#infs.roots.find((it) => !isMask(it, graph)) ?? this.#infs.roots.at(0);
    const via = inf ? this.#infs.pathFrom(inf).filter(({ role }) => role === 'output') : [];
    const reachesOutput = fate.isResult || fate.isOnlyReplayed;
    const swallower = reachesOutput || fate.isUnread ? undefined : fate.swallowedBy;
    // A replay records a weight outside any task, and only if it is not finite.
    const [reader] = tensor.role === 'value' ? graph.readersOf(tensor) : [];
    this.origin = {
      ...origin,
      source: sourceOf(tensor, scanned),
      label: tensor.label,
      fromInf: inf ? { ...infOriginOf(inf, scanned), mask: isMask(inf, graph), via: via.map(tensorLabel) } : null,
      missingBefore: scan.missingBefore(tensor),
      weightOf: reader?.begin.replayed ? operationLabel(reader) : null,
      swallowedBy: swallower ? operationLabel(swallower) : null,
      thinnedBy: fate.thinnedBy ? operationLabel(fate.thinnedBy) : null,
      guessed: fate.isGuessed ?? false,
      mayBeDiscarded: !reachesOutput && !fate.swallowedBy && (fate.isLost || scan.mayHideGuard(tensor)),
      onlyIn: onlyIn(fate, inf),
      steps: 1,
      labels: tensor.label === null ? [] : [tensor.label],
    };
  }

  /** Null if the dump cannot tell. With `repeats`, any tensor of the Inf's series counts. */
  comesFrom(inf: DumpTensor, repeats = false): boolean | null {
    const nan = this.#tensor;
    const isThatInf = (it: DumpTensor) => (repeats ? it.series === inf.series : it.sequence === inf.sequence);
    // Processes send each other values in ways that no dump shows.
    if (inf.stream !== nan.stream || !nan.stream) return null;
    if (this.#infs.some(isThatInf)) return true;
    if (inf.sequence > nan.sequence) return false;
    if (this.origin.kind !== 'born') return null;
    return inf.sequence === nan.sequence || this.#rulesOut(inf, isThatInf) ? false : null;
  }

  /** Whether the dump shows all that went into the NaN since the Inf, and the Inf is not among it. */
  #rulesOut(inf: DumpTensor, isThatInf: (tensor: DumpTensor) => boolean): boolean {
    const { graph } = this.#scanned;
    const { missingBefore, task, cause } = this.origin;
    const operands = graph.parentsOf(this.#tensor);
    const hasInfScalar = Object.values(task?.scalars ?? {}).some((scalar) => String(scalar).includes('Infinity'));
    if (missingBefore.length > 0 || hasInfScalar) return false;
    // The cause has been read from an element of this operand that is not the Inf.
    if (cause !== null && operands.some((it) => it.sequence === inf.sequence)) return true;

    // An Inf can lead to a NaN through finite values: 1/Inf is 0, and so is exp(-Inf).
    this.#all ??= new Ancestry(operands, (it) => graph.parentsOf(it, it.finite ? undefined : Infinity));
    if (!this.#all.isWhole || this.#all.some(isThatInf)) return false;
    // The program's own code may have carried it into whatever was fed later. It does not compute with a mask's.
    const loose = isMask(inf, graph) ? this.#infs.roots.filter(({ role }) => role === 'input') : this.#all.roots;
    return operands.length > 0 && loose.every(({ sequence }) => sequence < inf.sequence);
  }
}
