import type { Answer } from './tensordump.js';

export type Tool = 'tensordump' | 'Polygraphy' | 'qdq_loss_debug';

/** The ways to get a case wrong. */
export type Mistake =
  | 'false "Equal"'
  | 'false alarm'
  | 'wrong node'
  | 'not noticed'
  | 'program disturbed'
  | 'bad advice'
  | 'modules not paired';

/** How one tool did on one case. */
export interface Outcome {
  id: string;
  tool: Tool;
  /** A fault's kind, or the sort of control. */
  kind: string;
  group:
    | 'fault'
    | 'suspect'
    | 'healthy run'
    | 'twins'
    | 'twins apart'
    | 'float16 NaN'
    | 'keep list'
    | 'other inputs'
    | 'like inputs'
    | 'ranking'
    | 'reference';
  /** The planted node, or what else sets the case apart. */
  subject: string;
  mistakes: Mistake[];
  detail: string;
}

/** Where the cases of a variant report to. */
export interface Context {
  /** Whether the filter lets a case run. */
  wanted(id: string): boolean;
  report(outcome: Outcome): void;
  /** Tells of a case that the ground truth rules out. */
  skip(id: string, reason: string): void;
  peer: boolean;
  keep: boolean;
}

/** `names` are those of the planted node and weight. */
export function faultMistakes(answer: Answer, equal: boolean, names: string[]): Mistake[] {
  const mistakes: Mistake[] = equal ? ['false "Equal"'] : [];
  if (!answer.alarm) return [...mistakes, 'not noticed'];
  const right = answer.blamed.length > 0 && answer.blamed.every((name) => names.includes(name));
  return right ? mistakes : [...mistakes, 'wrong node'];
}
