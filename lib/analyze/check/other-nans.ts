// Finds the NaNs that begin anew after the first, as in a server's later requests. Each step has at most one origin. A
// step that was handed a NaN, through weights or a cache, has none.
import { isDeepStrictEqual } from 'node:util';
import { EAGER_MODEL } from '../../native/format.js';
import type { DumpTensor, StreamInfo } from '../../read/dump.js';
import { isOnnxRun } from '../../read/evidence.js';
import { holdsNaN } from '../describe.js';
import { groupBy } from '../group.js';
import { explainFault, type Scanned } from './explain.js';
import { type Fate, followStep, isEvidenceOnly, isInStep } from './fates.js';
import { MainNaN } from './main-nan.js';
import type { NaNStep, Pattern } from './nan-steps.js';
import type { NaNOrigin, Origin, OtherNaNs } from './report.js';

const LISTED = 20;
const LISTED_LABELS = 5;
/**
 * How many tensors the search may read. Steps of a pattern that it has not met get as many again. Level `watch` keeps
 * few steps, and each of them for a reason.
 */
const BUDGET = { watch: 2 ** 17, other: 2 ** 15 };
/** To get at one tensor, about this many are read. */
const BLOCK = 1000;

/** What the NaNs in the steps of a pattern have turned out to be. */
type Verdict = 'discarded' | 'spread' | 'origin';

const keyOf = ({ kind, tensor, cause }: Origin): string =>
  JSON.stringify([kind, tensor.model, tensor.task, tensor.name, cause]);

/** With no model and no label, the requests that level `watch` keeps may all have one step number. */
const isOfUnknownRequest = ({ stream, model, label }: DumpTensor): boolean =>
  stream?.level === 'watch' && label === null && (model === null || model === EAGER_MODEL);

function stepKeyOf(tensor: DumpTensor): string {
  const { stream, model, step, label, role, sequence } = tensor;
  const isApart = isOfUnknownRequest(tensor) && role === 'output' && step === 0;
  return JSON.stringify([stream?.id, model, step, label, isApart && sequence]);
}

class OriginSearch {
  readonly #listed: NaNOrigin[] = [];
  /** Null for an origin that is only counted. */
  readonly #origins = new Map<string, NaNOrigin | null>();
  /** The steps and the labels in which a NaN matters. */
  readonly #steps = new Set<string>();
  readonly #labels = new Set<string | null>([null]);
  readonly #verdicts = new Map<Pattern, Verdict>();
  /** Streams that have carried a NaN from step to step outside a graph. Their weights may hold it from then on. */
  readonly #carriers = new Set<StreamInfo | null>();
  #spent = 0;
  #untraced = 0;

  constructor(
    private readonly scanned: Scanned,
    private readonly first: DumpTensor,
    private readonly origin: NaNOrigin,
  ) {
    this.#origins.set(keyOf(origin), origin);
    this.#steps.add(stepKeyOf(first));
    this.#labels.add(first.label);
  }

  /** `start` is the stream's first NaN that matters. */
  addStream(stream: StreamInfo, start: DumpTensor): void {
    const steps = this.scanned.scan.of(stream).nanSteps.steps.filter(({ last }) => last >= start.sequence);
    const budget = BUDGET[stream.level === 'watch' ? 'watch' : 'other'];
    let previous = start === this.first ? start : undefined;
    let position = start.sequence;
    for (const step of steps) {
      const known = this.#verdicts.get(step.pattern);
      if (known === 'spread' && !step.followsCleanStep) continue;
      if (this.#spent > budget * (known ? 1 : 2)) {
        if (known !== 'discarded') this.#untraced++;
        continue;
      }
      const { fates, end } = this.#follow(stream, step);
      this.#spent += end - step.first + Math.max(0, Math.min(step.first - position, BLOCK));
      position = end;
      let verdict: Verdict | undefined = fates.length > 0 ? 'spread' : known;
      for (const [key, ofStep] of groupBy(fates, ({ birth }) => stepKeyOf(birth.tensor))) {
        const { tensor } = ofStep[0].birth;
        const isApart = this.#isApart(tensor, previous, step);
        if (this.#steps.has(key)) verdict = 'origin';
        else if (!ofStep.some((fate) => this.#isHandedOn(fate, step, isApart))) {
          this.#add(ofStep.find((fate) => !isEvidenceOnly(fate)) ?? ofStep[0]);
          verdict = 'origin';
        } else if (!this.#isFedToGraph(tensor)) this.#carriers.add(stream);
        this.#steps.add(key);
        this.#labels.add(tensor.label);
        previous = tensor;
      }
      this.#verdicts.set(step.pattern, verdict ?? (end > step.first ? 'discarded' : 'origin'));
    }
    for (const pattern of new Set(steps.map((step) => step.pattern)))
      if ((this.#verdicts.get(pattern) ?? 'origin') === 'origin') this.#untraced += pattern.unkept;
  }

  result(): OtherNaNs {
    return { count: this.#origins.size - 1, first: this.#listed, untraced: this.#untraced };
  }

  /** A step that is settled is not read again, unless it may hold several requests. */
  #follow(stream: StreamInfo, step: NaNStep): ReturnType<typeof followStep> {
    const head = this.scanned.graph.tensorAt(stream, step.first);
    const isSettled = !head || (head.label === null && !isOfUnknownRequest(head) && this.#steps.has(stepKeyOf(head)));
    return isSettled ? { fates: [], end: step.first } : followStep(this.scanned, stream, step);
  }

  #isFedToGraph(tensor: DumpTensor): boolean {
    const operation = this.scanned.graph.operationOf(tensor);
    return operation !== null && isOnnxRun(operation.begin);
  }

  /** Whether something speaks against the program having carried a NaN here from the step of `previous`. */
  #isApart(tensor: DumpTensor, previous: DumpTensor | undefined, { followsCleanStep }: NaNStep): boolean {
    const { label, model, step, rank, stream } = tensor;
    const distance = previous?.model === model ? (step ?? 0) - (previous.step ?? 0) : undefined;
    // A training loop may give each step a label of its own, but the weights of a graph never change.
    const isGraph = this.#isFedToGraph(tensor);
    if (!isGraph && this.#carriers.has(stream)) return followsCleanStep;
    if (label !== null) return followsCleanStep || (!this.#labels.has(label) && (distance !== 1 || isGraph));
    if (stream?.level !== 'watch') return followsCleanStep;
    // The healthy steps in between were only counted.
    return previous ? (distance ?? 0) > 1 : rank === this.first.rank;
  }

  /** Whether the NaN came into its step from an earlier one, or may well have. */
  #isHandedOn({ birth: { tensor } }: Fate, step: NaNStep, isApart: boolean): boolean {
    const { graph } = this.scanned;
    const isLinked = graph.parentsOf(tensor).some((parent) => holdsNaN(parent) && !isInStep(parent, tensor, step));
    if (isLinked) return !(isApart && graph.sourceOf(tensor)?.inferred);
    return !isApart && explainFault('NaN', tensor, this.scanned).origin.kind !== 'born';
  }

  #add(fate: Fate): void {
    const { tensor, index } = fate.birth;
    const key = keyOf(explainFault('NaN', tensor, this.scanned, index).origin);
    const known = this.#origins.get(key);
    if (known) {
      known.steps++;
      const { labels } = known;
      if (tensor.label !== null && labels.length < LISTED_LABELS && !labels.includes(tensor.label))
        labels.push(tensor.label);
    } else if (this.#listed.length === LISTED) this.#origins.set(key, null);
    else {
      const { origin } = new MainNaN(fate, this.scanned);
      if (this.#sharesOverflow(origin)) return;
      this.#origins.set(key, origin);
      this.#listed.push(origin);
    }
  }

  /** One Inf may give a NaN in many places. */
  #sharesOverflow({ fromInf }: NaNOrigin): boolean {
    const isSame = (other: NaNOrigin) => isDeepStrictEqual(other.fromInf?.tensor, fromInf?.tensor);
    return fromInf !== null && !fromInf.mask && [this.origin, ...this.#listed].some(isSame);
  }
}

/**
 * `origin` describes `first`, and gets the count of the later steps in which it comes again. `starts` has the first NaN
 * that matters of each stream.
 */
export function findOtherNaNs(first: Fate, origin: NaNOrigin, starts: readonly Fate[], scanned: Scanned): OtherNaNs {
  const search = new OriginSearch(scanned, first.birth.tensor, origin);
  for (const { birth } of new Set([first, ...starts]))
    if (birth.tensor.stream) search.addStream(birth.tensor.stream, birth.tensor);
  return search.result();
}
