import { EAGER_MODEL } from '../native/format.js';
import type { CollectorOptions } from '../record/options.js';
import { Recording } from '../record/recording.js';
import type { Ending } from '../record/sink.js';
import { Steps } from '../record/steps.js';
import type { Connection, Hello } from './connection.js';
import { PageSink } from './sink.js';

class PageRecording extends Recording<PageSink> {
  constructor(options: CollectorOptions, connection: Connection, folder: string) {
    super(options, new PageSink(connection), folder);
    connection.onLost = () => this.close({ status: 'aborted' });
    connection.onEnding = () => this.queue.drained();
    if (!options.exitOnNan) return;
    // The listener follows the NaNs, and only has to learn where a step ends.
    this.exitOnNaN = {
      add() {},
      afterCall() {},
      afterStep: ({ step, model }) => connection.record({ op: 'stepEnd', step, model }),
      afterEagerStep: () => connection.record({ op: 'stepEnd', step: 0, model: EAGER_MODEL }),
      atEnd() {},
    };
  }

  /** A page cannot be ended, so its recording ends, and the listener with it. */
  stopAfterStep(reason: string): void {
    this.stream.stopsListener = true;
    this.close({ status: 'complete', reason });
  }
}

/** Records a page's or a worker's tensors into the dump of `tensordump listen`. With no listener it does nothing. */
export class PageCollector extends Steps {
  readonly #recording: Recording | undefined;
  readonly #connection: Connection | undefined;

  /** @internal */
  constructor(link?: { connection: Connection; hello: Hello; when: CollectorOptions['when'] }) {
    const options: CollectorOptions = link ? { ...link.hello.options, when: link.when } : { level: 'off' };
    const recording =
      link && options.level !== 'off' ? new PageRecording(options, link.connection, link.hello.folder) : undefined;
    super(options, recording);
    this.#recording = recording;
    this.#connection = link?.connection;
  }

  /** @internal Undefined unless it is recording. */
  get connection(): Connection | undefined {
    return this.#recording?.isOpen ? this.#connection : undefined;
  }

  /** Resolves once the dump has all that came before, or the listener is gone. */
  async flush(): Promise<void> {
    await this.#recording?.flush();
  }

  /** Ends this page's stream. Closing the page does the same. */
  async finalize(ending: Ending = { status: 'complete' }): Promise<void> {
    await this.#recording?.queue.drained();
    this.#recording?.close(ending);
    await this.flush();
  }

  /** @internal For a page that is being closed or connects anew, and cannot wait. */
  close(): void {
    this.#recording?.close({ status: 'complete' });
    void this.#connection?.close();
  }
}
