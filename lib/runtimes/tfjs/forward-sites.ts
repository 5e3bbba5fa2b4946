// Where the user's code made each operation on the tape, which its backward pass is then charged to. A stack costs as
// much as a small kernel, so all the operations of one call into the library share one.
import { CallSite, type Locatable } from '../../record/call-site.js';
import { NO_SITE } from '../operations.js';

interface TapeState {
  readonly gradientDepth: number;
  readonly kernelDepth: number;
  readonly scopeStack: readonly { readonly name: string }[];
}

/** The scope of a library's function has its name, with this suffix. */
export const OP_SUFFIX = '__op';

const tapeState = (): TapeState => Reflect.get(globalThis, '_tfengine').state;

/** The user's call of a layer lies within so many frames. */
const LAYER_FRAMES = 12;
/** And that of an asynchronous method. They are compiled to ES5, so after an `await` their stack has no caller. */
export const ASYNC_FRAMES = 32;

/**
 * What is running: the user's own code, a batch of `fit`, or a built-in layer. That is known by the call that applied
 * it. In `fit` it needs none, as the step's caller is the nearest line of the user's.
 */
let place: 'user' | 'fit' | Locatable = 'user';
const siteOfScope = new WeakMap<object, CallSite>();

/** Returns what leaves it. */
export function enterPlace(kind: 'user' | 'fit' | 'built-in'): () => void {
  const outer = place;
  if (kind !== 'built-in') place = kind;
  else if (outer === 'fit') place = NO_SITE;
  else if (outer === 'user' && tapeState().gradientDepth > 0) place = new CallSite(LAYER_FRAMES);
  return () => {
    place = outer;
  };
}

/** For the operation that is going on the tape. `isLibrary` tells the library's functions from those made by `tf.op`. */
export function forwardSite(isLibrary: (name: string) => boolean): Locatable {
  const { kernelDepth, scopeStack } = tapeState();
  // Inside a kernel, only the copies that it saves go on the tape.
  if (kernelDepth > 0) return NO_SITE;
  if (typeof place === 'object') return place;
  const scope = scopeStack.find(({ name }) => name.endsWith(OP_SUFFIX) && isLibrary(name.slice(0, -OP_SUFFIX.length)));
  const site = (scope && siteOfScope.get(scope)) ?? new CallSite();
  if (scope) siteOfScope.set(scope, site);
  return site;
}
