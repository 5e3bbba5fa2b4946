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

/** Only a page has these events. */
declare function addEventListener(event: 'pagehide' | 'pageshow', listener: typeof onShow): void;

const IS_PAGE = 'document' in globalThis;

let reconnect = (): void => {};

const onHide = (): void => currentCollector().close();

/** Back may bring a page out of the browser's cache as it was, with its stream ended. */
function onShow({ persisted }: { persisted: boolean }): void {
  if (persisted) reconnect();
}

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
    const connection = new Connection(new URL(IS_PAGE ? 'page' : 'worker', address).href.replace('http', 'ws'));
    const hello = await connection.hello;
    if (!hello) return false;
    replaceCollector(new PageCollector({ connection, hello, when }));
    captureInto({ asOptimized: hello.asOptimized });
    if (!IS_PAGE) return true;
    reconnect = () => void connect(address, { when });
    addEventListener('pagehide', onHide);
    addEventListener('pageshow', onShow);
    return true;
  } catch (error) {
    // The page's Content-Security-Policy, for one.
    say(`this page cannot reach the listener, so it runs unrecorded: ${messageOf(error)}`);
    return false;
  }
}
