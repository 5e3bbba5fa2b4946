// A page cannot load onnxruntime-web a second time, so its replays share the program's WebAssembly instance. That can do
// one thing at a time: two calls that overlap corrupt its stack, or fail with "Session already started".

const ignore = (): void => {};

export class SharedInstance {
  /** The program's calls that went straight through, and are not over. */
  readonly #running = new Set<Promise<unknown>>();
  #waiting = 0;
  #last: Promise<unknown> = Promise.resolve();

  /** Whether a call of the program's would have to wait. */
  get isBusy(): boolean {
    return this.#waiting > 0;
  }

  /**
   * The program's calls overlap only as it makes them overlap. Those that have had to wait go one by one, since they
   * might not have met but for the wait.
   */
  forProgram<Result>(call: () => Promise<Result>): Promise<Result> {
    if (this.isBusy) return this.alone(call);
    const real = call();
    const over: Promise<unknown> = real.then(ignore, ignore).then(() => this.#running.delete(over));
    this.#running.add(over);
    return real;
  }

  /** Makes a call once all earlier ones are over. Later ones wait for it. */
  alone<Result>(call: () => Promise<Result>): Promise<Result> {
    this.#waiting++;
    const turn = Promise.all([this.#last, ...this.#running])
      .then(call)
      .finally(() => this.#waiting--);
    this.#last = turn.then(ignore, ignore);
    return turn;
  }
}
