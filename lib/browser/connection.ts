// A page's WebSocket to `tensordump listen`. It gathers calls into messages, and never throws into the program.
import { STALL_CHECKS } from '../record/defaults.js';
import { say } from '../record/say.js';
import {
  BATCH_BYTES,
  type Call,
  type ListenerReply,
  PROTOCOL,
  padded,
  type Question,
  type RecordCall,
} from './protocol.js';

interface Socket {
  readonly bufferedAmount: number;
  send(data: Uint8Array): void;
  close(): void;
  onmessage: (event: { data: string }) => void;
  onclose: () => void;
}
declare const WebSocket: new (url: string, protocol: string) => Socket;

export type Hello = Extract<ListenerReply, { op: 'hello' }>;

type AnswerReply = Extract<ListenerReply, { op: 'answer' }>;

/** Something that accepts the connection and never answers must not hold up the page's start. */
const LONGEST_HANDSHAKE_MS = 10_000;
/** A larger buffer is not kept for the next use. */
export const MOST_REUSED_BYTES = 2 ** 25;
/** A message for each call would slow a busy page. After a burst of so many, it sends one in so many milliseconds. */
const PROMPT = { burst: 32, everyMs: 4 };
/** How soon after a page has begun to record it tells the listener that it has sent all. */
const IDLE_MS = 20;

export class Connection {
  isOpen = false;
  /** Undefined if the listener did not answer. */
  readonly hello: Promise<Hello | undefined>;
  /** Called when a connection that was open is lost. */
  onLost = (): void => {};
  /** Awaited when the listener is about to end. */
  onEnding = async (): Promise<void> => {};
  readonly #socket: Socket;
  readonly #flushes: (() => void)[] = [];
  readonly #questions: ((answer?: AnswerReply) => void)[] = [];
  #stallTimeoutMs = 0;
  #watchdog: ReturnType<typeof setInterval> | undefined;
  #calls: string[] = [];
  #callBytes = 0;
  /** The values of the batch. A larger tensor goes into its message directly. */
  readonly #values = new Uint8Array(BATCH_BYTES);
  #valueBytes = 0;
  #room = new Uint8Array(0);
  #sentBytes = 0;
  #nextPromptAt = -Infinity;
  /** Set from `busy` to `idle`. */
  #idleTimer: ReturnType<typeof setTimeout> | undefined;
  /** What to say of the listener if the connection is lost. Undefined once there is nothing to say. */
  #cause: string | undefined = 'is gone';

  constructor(url: string) {
    const socket = new WebSocket(url, PROTOCOL);
    this.#socket = socket;
    this.hello = new Promise((resolve) => {
      const timer = setTimeout(() => socket.close(), LONGEST_HANDSHAKE_MS);
      socket.onmessage = ({ data }) => {
        const reply: ListenerReply = JSON.parse(data);
        if (reply.op === 'flushed') this.#flushes.shift()?.();
        else if (reply.op === 'answer') this.#answered(reply);
        else if (reply.op === 'ending') void this.onEnding().then(() => this.send({ op: 'caughtUp' }));
        else if (reply.op === 'refused') this.#cause = `refused a message (${reply.cause})`;
        else {
          clearTimeout(timer);
          this.isOpen = true;
          this.#stallTimeoutMs = reply.stallTimeoutMs;
          resolve(reply);
        }
      };
      socket.onclose = () => {
        clearTimeout(timer);
        this.#lose();
        resolve(undefined);
      };
    });
  }

  /** What has been sent and has not yet left the page. */
  get waitingBytes(): number {
    return this.#socket.bufferedAmount;
  }

  /** A page may crash or block before it next yields, so the call leaves at once unless many have just done so. */
  record(call: RecordCall, values?: Uint8Array): void {
    if (this.#idleTimer === undefined) {
      this.#idleTimer = setTimeout(() => this.#sayIdle(), IDLE_MS);
      // On its own, as the browser holds back a large message until the page yields.
      this.send({ op: 'busy' });
      this.sendNow();
    }
    this.send(call, values);
    const now = performance.now();
    if (now < this.#nextPromptAt) return;
    this.#nextPromptAt = Math.max(this.#nextPromptAt, now - PROMPT.burst * PROMPT.everyMs) + PROMPT.everyMs;
    this.sendNow();
  }

  #sayIdle(): void {
    clearTimeout(this.#idleTimer);
    this.#idleTimer = undefined;
    this.send({ op: 'idle' });
  }

  /** The call leaves before the page next yields, at the latest. */
  send(call: Call, values?: Uint8Array): void {
    if (!this.isOpen) return;
    if (call.op === 'close') this.#cause = undefined;
    if (this.#calls.length === 0) queueMicrotask(() => this.sendNow());
    const json = JSON.stringify(call);
    this.#calls.push(json);
    this.#callBytes += json.length;
    const bytes = padded(values?.length ?? 0);
    if (this.#callBytes + this.#valueBytes + bytes > BATCH_BYTES) this.sendNow(values);
    else if (values) {
      this.#values.set(values, this.#valueBytes);
      this.#valueBytes += bytes;
    }
  }

  /** `last` has the values of the last call, if the batch does not. */
  sendNow(last: Uint8Array = new Uint8Array(0)): void {
    if (this.#calls.length === 0 || !this.isOpen) return;
    const calls = new TextEncoder().encode(`[${this.#calls.join()}]`);
    const valuesAt = padded(4 + calls.length);
    const message = this.#roomFor(valuesAt + this.#valueBytes + padded(last.length));
    new DataView(message.buffer).setUint32(0, calls.length, true);
    message.set(calls, 4);
    message.set(this.#values.subarray(0, this.#valueBytes), valuesAt);
    message.set(last, valuesAt + this.#valueBytes);
    [this.#calls, this.#callBytes, this.#valueBytes] = [[], 0, 0];
    this.#socket.send(message);
    this.#sentBytes += message.length;
  }

  /** The socket copies a message at once, and fresh memory costs several times as much as the copy into it. */
  #roomFor(bytes: number): Uint8Array {
    if (bytes > MOST_REUSED_BYTES) return new Uint8Array(bytes);
    if (bytes > this.#room.length) this.#room = new Uint8Array(bytes + BATCH_BYTES);
    return this.#room.subarray(0, bytes);
  }

  /** Resolves once the dump has all that came before, or the listener is gone. */
  flush(): Promise<void> {
    if (!this.isOpen) return Promise.resolve();
    this.#sayIdle();
    this.send({ op: 'flush' });
    // The disk may take long, but the listener has to show that it is alive meanwhile.
    const pings = setInterval(() => this.ask({ op: 'ping' }), this.#stallTimeoutMs / STALL_CHECKS);
    return new Promise<void>((resolve) => this.#flushes.push(resolve)).finally(() => clearInterval(pings));
  }

  /** Undefined if the listener is gone. The program may be waiting, so a listener that stalls is given up. */
  ask(question: Question, values?: Uint8Array): Promise<AnswerReply | undefined> {
    if (!this.isOpen) return Promise.resolve(undefined);
    this.send(question, values);
    if (this.#questions.length === 0) this.#watchForStall();
    return new Promise((resolve) => this.#questions.push(resolve));
  }

  /** Frees its place at the listener, once the dump has all that came before. */
  async close(): Promise<void> {
    this.#cause = undefined;
    await this.flush();
    this.#socket.close();
  }

  #watchForStall(): void {
    let [idleChecks, gone] = [0, -1];
    let asked: number | undefined;
    this.#watchdog = setInterval(() => {
      const before = gone;
      // What is sent after the question is no sign of life: the system's buffers take small messages for hours.
      asked ??= this.#sentBytes;
      gone = Math.min(asked, this.#sentBytes - this.waitingBytes);
      idleChecks = gone > before ? 1 : idleChecks + 1;
      if (idleChecks < STALL_CHECKS) return;
      this.#cause &&= 'does not answer';
      this.#lose();
      this.#socket.close();
    }, this.#stallTimeoutMs / STALL_CHECKS);
  }

  #answered(answer: AnswerReply): void {
    clearInterval(this.#watchdog);
    this.#questions.shift()?.(answer);
    if (this.#questions.length > 0) this.#watchForStall();
  }

  #lose(): void {
    if (this.#cause) say(`the listener ${this.#cause}, so this page runs on unrecorded`);
    this.#cause = undefined;
    this.isOpen = false;
    clearInterval(this.#watchdog);
    this.onLost();
    for (const done of [...this.#flushes.splice(0), ...this.#questions.splice(0)]) done();
  }
}
