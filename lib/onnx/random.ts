// The operations that give other values each time.

/** TensorFlow.js has a `Multinomial` too. Those of jax-js are functions of a key, so they are not among these. */
const RANDOM = /^(Random(Normal|Uniform)(Like)?|Multinomial|Bernoulli|Sampling)$/;

/** The place of `training_mode` among the inputs of a Dropout. */
export const TRAINING_MODE = 2;

/** `isTraining` is asked of a Dropout, which otherwise only copies its input. */
export const isRandomOp = (op: string, isTraining: () => boolean): boolean =>
  RANDOM.test(op) || (op === 'Dropout' && isTraining());
