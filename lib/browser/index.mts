// `tensordump/browser`, and the module that `tensordump listen` serves. The files in host/ stand in for Node's.
import { messageOf, unexpected } from '../errors.js';
import type { CollectorOptions } from '../record/options.js';
import { say } from '../record/say.js';
import type { RuntimeAdapter } from '../runtimes/adapter.js';
import { attach as attachAdapter } from '../runtimes/attach.js';
import { captureInto } from '../runtimes/registry.js';
import { PageCollector } from './collector.js';
import { Connection } from './connection.js';
import { currentCollector, replaceCollector } from './host/current.js';

export { withLabel } from '../record/label.js';
export type * from '../record/recorder.js';
export type { PageCollector };
export { currentCollector };

/** A worker has no such event. */
declare const addEventListener: ((event: 'pagehide', listener: () => void) => void) | undefined;

const closeCollector = (): void => currentCollector().close();

/** Captures a runtime, given its exports. For `onnx` they may be those of transformers.js. */
export const attach: (adapter: 'onnx' | 'tfjs' | RuntimeAdapter, runtime: object) => void = attachAdapter;

/**
 * Starts to record into the `tensordump listen` that printed this address. The module at that address has already done so.
 * It resolves to false, and says why on the console, if the listener cannot be reached.
 */
export async function connect(address: string, { when }: Pick<CollectorOptions, 'when'> = {}): Promise<boolean> {
  if (!/^https?:\/\/[^/]+\/[^/]+\//.test(address)) {
    throw unexpected('ARGUMENT', 'address', 'the one that "tensordump listen" printed', address);
  }
  try {
    const connection = new Connection(
      new URL('document' in globalThis ? 'page' : 'worker', address).href.replace('http', 'ws'),
    );
    const hello = await connection.hello;
    if (!hello) return false;
    replaceCollector(new PageCollector({ connection, hello, when }));
    captureInto({ asOptimized: hello.asOptimized });
    if (typeof addEventListener === 'function') addEventListener('pagehide', closeCollector);
    return true;
  } catch (error) {
    // The page's Content-Security-Policy, for one.
    say(`this page cannot reach the listener, so it runs unrecorded: ${messageOf(error)}`);
    return false;
  }
}
