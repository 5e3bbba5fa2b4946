import { unexpected } from '../errors.js';

/** A check that the options of a call are an object with no other keys. A misspelt one would lose tensors in silence. */
export function onlyKeys<Options>(call: string, keys: Record<keyof Options, true>): (options: Options) => void {
  return (options) => {
    if (typeof options !== 'object' || options === null) {
      throw unexpected('ARGUMENT', `options of ${call}`, 'an object', options);
    }
    for (const key in options) {
      if (!keys[key]) throw unexpected('ARGUMENT', `option of ${call}`, `one of ${Object.keys(keys).join(', ')}`, key);
    }
  };
}
