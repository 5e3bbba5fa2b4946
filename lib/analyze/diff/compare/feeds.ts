// Two generations that are fed different tokens have nothing more in common, whatever their models do.
import { isIntegral } from '../error.js';
import { isTokens } from '../input-names.js';
import type { ModelScope, Track } from '../pair/track.js';
import type { ComparedPair } from './pair.js';

interface ModelProgress {
  /** A model's latest step, and that step's first task. */
  step: number;
  taskId: number;
  /** The first step in which an input of whole numbers agreed. */
  agreedAt: number;
  /** One differed by then. */
  isApart: boolean;
}

/** Is shown every pair in order, and tells those that follow from other inputs. */
export class FeedTracker {
  /** The first input of whole numbers that differs, in a model that was given the same ones in an earlier step. */
  parting: ComparedPair | null = null;
  /** How many pairs follow from it. */
  leftOut = 0;
  readonly #models = new Map<ModelScope, ModelProgress>();
  readonly #partedTracks = new Set<Track>();
  readonly #partedSteps = new Map<ModelScope, Set<number>>();

  /** After a parting, a step is left out from its first input that differs. One with the same inputs counts again. */
  isLeftOut(pair: ComparedPair): boolean {
    const { scope, step, taskId, role, name } = pair.rows[pair.leading];
    if (this.#partedSteps.get(scope)?.has(step)) return true;
    const { lead, result } = pair;
    if (!this.#models.has(scope)) this.#models.set(scope, { step, taskId, agreedAt: Infinity, isApart: false });
    const model = this.#models.get(scope) as ModelProgress;
    if (step > model.step) [model.step, model.taskId] = [step, taskId];
    const isInteger = isIntegral(lead);
    // A program that records with no tasks has only the name to mark the tokens that it feeds.
    const isFeed = role === 'input' ? taskId === model.taskId : role === 'value' && isInteger && isTokens(name);
    if (!isFeed) return false;

    if (result.equal) {
      if (isInteger) model.agreedAt = Math.min(model.agreedAt, step);
      return false;
    }
    const hasParted = this.#partedTracks.has(scope.track);
    // Runs that were never fed alike do not part. Their first divergence is an input.
    model.isApart ||= isInteger && step <= model.agreedAt;
    if (!hasParted && (!isInteger || model.isApart)) return false;
    this.#partedTracks.add(scope.track);
    this.#partedSteps.set(scope, (this.#partedSteps.get(scope) ?? new Set<number>()).add(step));
    this.parting ??= pair;
    return hasParted;
  }
}
