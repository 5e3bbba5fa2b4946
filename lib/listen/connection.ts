// Serves one page's connection, from its greeting to the end of its stream.
import type { WebSocket } from 'ws';
import type { ListenerReply, Question, SentAgreement } from '../browser/protocol.js';
import { messageOf } from '../errors.js';
import type { DenseTensor } from '../native/comparison.js';
import type { Ending } from '../record/sink.js';
import type { Stream } from '../record/stream.js';
import { agreementOf } from '../runtimes/onnx/agreement.js';
import { decodeMessage, malformed } from './decode.js';
import { Page } from './page.js';

export interface Listener {
  readonly hello: Extract<ListenerReply, { op: 'hello' }>;
  /** A page that records nothing has none. */
  newStream(): Stream;
  tell(message: string): void;
  /** Ends the listener, as `exitOnNan` or `exitAfterStep` would a program. */
  stop(kind: 'nan' | 'step'): void;
}

/** The WebSocket code for a message that breaks the rules. */
const POLICY_VIOLATION = 1008;
/** How long a page gets to answer when the listener ends. */
const LAST_CALL_MS = 3000;
const MOST_UNREAD_BYTES = 2 ** 24;

const COMPLETE: Ending = { status: 'complete' };
const INTERRUPTED: Ending = { status: 'aborted', reason: 'the listener was ended' };
const CUT_SHORT = 'so the end of its recording may be missing';
const UNANSWERED: Ending = {
  status: 'aborted',
  reason: `the listener was ended while the page was busy, ${CUT_SHORT}`,
};
const CRASHED: Ending = {
  status: 'killed',
  reason: `the page crashed or was ended before it had sent everything, ${CUT_SHORT}`,
};

function endingOfWorker(page: Page | undefined): Ending {
  const reason = 'the worker was ended, or its page crashed';
  if (page?.isBusy) return { status: 'killed', reason: `${reason}, ${CUT_SHORT}` };
  return page?.hasOpenTasks ? { status: 'killed', reason } : COMPLETE;
}

export class PageConnection {
  /** Resolves when the connection has closed and its stream is finalized. */
  readonly finished: Promise<void>;
  #page: Page | undefined;
  #finalized: Promise<void> | undefined;
  #flushes = Promise.resolve();
  #expected: DenseTensor | undefined;

  constructor(
    private readonly socket: WebSocket,
    private readonly listener: Listener,
    /** A worker gets no event when its page closes, so it cannot say goodbye. */
    isWorker: boolean,
  ) {
    socket.on('message', (message: Buffer, isBinary) => this.#receive(message, isBinary));
    socket.on('error', (error) => this.#refuse(error));
    this.finished = new Promise((resolve) => {
      socket.on('close', () => {
        resolve(this.#finalize(isWorker ? endingOfWorker(this.#page) : CRASHED));
      });
    });
    this.#reply(listener.hello);
  }

  /** Ends the stream of a page that is still there. With no ending, the page first gets a moment to send the rest. */
  end(ending?: Ending): void {
    if (ending || this.#finalized) this.#hangUp(ending ?? COMPLETE);
    else {
      this.#reply({ op: 'ending' });
      setTimeout(() => this.#hangUp(UNANSWERED), LAST_CALL_MS).unref();
    }
  }

  #hangUp(ending: Ending): void {
    void this.#finalize(ending);
    this.socket.terminate();
  }

  #receive(message: Buffer, isBinary: boolean): void {
    try {
      if (!isBinary) throw malformed('it is text');
      for (const [call, values] of decodeMessage(message)) {
        if (call.op === 'flush') this.#flush();
        else if (call.op === 'caughtUp') this.#hangUp(this.#page?.hasOpenTasks ? INTERRUPTED : COMPLETE);
        else if (call.op === 'ping' || call.op === 'expect' || call.op === 'compare')
          this.#reply({ op: 'answer', agreement: this.#answer(call, values) });
        else if (this.#finalized || this.listener.hello.options.level === 'off') continue;
        else if (call.op === 'close') {
          void this.#finalize(call);
          if (call.stop && this.listener.hello.options.exitAfterStep !== undefined) this.listener.stop('step');
        } else if (this.#page || call.op !== 'idle') {
          this.#page ??= new Page(this.listener.newStream(), () => this.listener.stop('nan'));
          this.#page.apply(call, values);
        }
      }
    } catch (error) {
      this.#refuse(error);
    }
  }

  #answer(question: Question, values?: Uint8Array): SentAgreement | undefined {
    const expected = this.#expected;
    // A copy, as the kernels need their values aligned.
    const tensor = question.op === 'ping' ? undefined : { ...question, data: new Uint8Array(values as Uint8Array) };
    this.#expected = question.op === 'expect' ? tensor : undefined;
    if (tensor?.op !== 'compare') return undefined;
    if (!expected) throw malformed('it has nothing to compare a tensor with');
    const agreement = agreementOf(tensor, expected, tensor.inFloat16);
    return { ...agreement, snr: String(agreement.snr) };
  }

  #flush(): void {
    this.#flushes = this.#flushes.then(async () => {
      await (this.#finalized ?? this.#page?.stream.flush());
      this.#reply({ op: 'flushed' });
    });
  }

  #refuse(error: unknown): void {
    if (this.#finalized) return;
    const cause = messageOf(error);
    this.listener.tell(`a page's message was refused: ${cause}`);
    void this.#finalize({ status: 'aborted', reason: `a message was refused: ${cause}` });
    this.#reply({ op: 'refused', cause });
    this.socket.close(POLICY_VIOLATION);
  }

  #finalize({ status, reason }: Ending): Promise<void> {
    this.#finalized ??= this.#page?.finalize({ status, reason }) ?? Promise.resolve();
    return this.#finalized;
  }

  #reply(reply: ListenerReply): void {
    // The callback takes the error of a socket that has closed.
    this.socket.send(JSON.stringify(reply), () => {});
    if (this.socket.bufferedAmount > MOST_UNREAD_BYTES)
      this.#hangUp({ status: 'aborted', reason: 'the page read no replies' });
  }
}
