// The ONNX adapter in a page. It stands in for runtimes/onnx/adapter.ts, and all that records and replays is the same code.

import { identityModel } from '../../onnx/build.js';
import { leadingProvider } from '../../onnx/session-options.js';
import type { AdapterContext } from '../../runtimes/adapter.js';
import type { Method } from '../../runtimes/intercept.js';
import {
  FATAL_ONLY,
  type Handler,
  isWasm,
  type OrtSession,
  type SessionRuntime,
  type ValueMap,
} from '../../runtimes/onnx/backend.js';
import { isOnGpu } from '../../runtimes/onnx/feeds.js';
import { Sessions, sourceOf } from '../../runtimes/onnx/sessions.js';
import { ModelSource, type SessionOptions } from '../../runtimes/onnx/source.js';
import { describeAdapter } from '../../tensor/webgpu.js';
import { currentCollector } from '../host/current.js';
import { copiesOf, sharedBackend, type WebEnv, type WebHandler } from './backend.js';
import { labelOf, withBytes } from './download.js';
import { type Device, duplicate, type GpuValue, readBack, rewind } from './gpu.js';
import { keepHandles } from './graph-capture.js';
import { SharedInstance } from './instance.js';
import { attachToTransformers, isTransformers } from './transformers.js';

type Create = (...args: unknown[]) => Promise<OrtSession>;

class PageSessions extends Sessions {
  readonly #instance = new SharedInstance();
  /** The handlers' methods as the runtime has them, by their prototype. */
  readonly #methods = new WeakMap<object, WebHandler>();
  readonly #options = new WeakMap<Handler, SessionOptions>();
  /** Those with `enableGraphCapture` that have not run yet. */
  readonly #uncaptured = new WeakSet<Handler>();

  constructor(
    context: AdapterContext,
    private readonly env: WebEnv,
  ) {
    super(context);
  }

  async create(method: Method, self: unknown, given: unknown[]): Promise<OrtSession> {
    const create = method.bind(self) as Create;
    if (!currentCollector().connection) return this.#instance.forProgram(() => create(...given));
    const fetching = withBytes(given);
    // If that fails, the runtime is left to fail in its own words.
    const args = fetching ? await fetching.catch(() => given) : given;
    const source = sourceOf(args, labelOf(given[0]));
    const session = await this.#instance.forProgram(() => create(...args));
    if (source instanceof ModelSource && isWasm(session.handler)) {
      source.options = await this.#withAvailableProviders(create, source.options);
      this.#options.set(session.handler, source.options);
      if (source.options.enableGraphCapture) this.#uncaptured.add(session.handler);
    }
    this.adopt(session, source);
    return session;
  }

  protected runtimeOf(handler: Handler): SessionRuntime {
    const methods = isWasm(handler) ? this.#share(Object.getPrototypeOf(handler)) : undefined;
    return {
      version: { name: 'onnxruntime-web', version: this.env.versions?.web ?? null },
      localBackend: () => {
        if (!methods) throw new Error('a run on the provider webgl cannot be replayed');
        return sharedBackend(this.#instance, methods, this.env);
      },
      provider: (options) => {
        const name = leadingProvider(options) ?? 'wasm';
        const adapter = name === 'webgpu' ? describeAdapter(this.#deviceOf(handler)?.adapterInfo) : null;
        return { name: name === 'cpu' ? 'wasm' : name, adapter };
      },
      readBack: (tensor) => readBack(this.#deviceOf(handler), tensor as GpuValue),
    };
  }

  /** The runtime drops a provider that the browser lacks, and the dump must not name one that did not run. */
  async #withAvailableProviders(create: Create, options: SessionOptions): Promise<SessionOptions> {
    const { executionProviders: asked = [] } = options;
    if (asked.length < 2) return options;
    const executionProviders = [];
    for (const provider of asked) {
      const probe = { executionProviders: [provider], logSeverityLevel: FATAL_ONLY };
      const handler = await this.#instance
        .alone(async () => (await create(identityModel('float32'), probe)).handler)
        .catch(() => undefined);
      if (handler) executionProviders.push(provider);
      await handler?.dispose();
    }
    return { ...options, executionProviders };
  }

  #deviceOf(handler: Handler): Device {
    const providers = this.#options.get(handler)?.executionProviders ?? [];
    const own = providers.map((provider) => Object(provider).device).find(Boolean);
    return own ?? this.env.webgpu?.device;
  }

  /** Makes the program's runs and releases wait for a replay's. Gives the methods as they were. */
  #share(prototype: WebHandler): WebHandler {
    const known = this.#methods.get(prototype);
    if (known) return known;
    const methods: WebHandler = Object.create(null, Object.getOwnPropertyDescriptors(prototype));
    this.#methods.set(prototype, methods);
    const sessions = this;
    prototype.run = function (feeds, fetches, options) {
      const run = (given: ValueMap) => {
        const running = methods.run.call(this, given, fetches, options);
        if (sessions.#uncaptured.delete(this)) void keepHandles([...Object.values(given), ...Object.values(fetches)]);
        return running;
      };
      return sessions.#instance.isBusy
        ? sessions.#runLater(this, feeds, run)
        : sessions.#instance.forProgram(() => run(feeds));
    };
    prototype.dispose = function () {
      return sessions.#instance.forProgram(() => methods.dispose.call(this));
    };
    return methods;
  }

  /** A run that has to wait gets copies of its feeds, since the program may fill them again meanwhile. */
  #runLater(handler: Handler, feeds: ValueMap, run: (feeds: ValueMap) => Promise<ValueMap>): Promise<ValueMap> {
    const device = this.#deviceOf(handler);
    const onGpu = (Object.entries(feeds).filter(([, feed]) => isOnGpu(feed)) as [string, GpuValue][]).map(
      ([name, feed]) => ({ name, feed, ...duplicate(device, feed.gpuBuffer) }),
    );
    const copies = copiesOf(feeds);
    const copied = Promise.allSettled(onGpu.map(({ made }) => made));
    const runOnCopies = async (): Promise<ValueMap> => {
      const results = await copied;
      const restores: (() => void)[] = [];
      for (const { name, feed, copy } of onGpu.filter((_, i) => results[i].status === 'fulfilled')) {
        const { type, dims, location, gpuBuffer } = feed;
        // A captured graph is bound to its buffers.
        if (this.#options.get(handler)?.enableGraphCapture) restores.push(rewind(device, gpuBuffer, copy));
        else copies[name] = { type, dims, location, gpuBuffer: copy } as GpuValue;
      }
      return run(copies).finally(() => {
        for (const restore of restores.reverse()) restore();
      });
    };
    return this.#instance.forProgram(runOnCopies).finally(() => {
      for (const { copy } of onGpu) copy.destroy();
    });
  }
}

const attached = new WeakSet<object>();

export function attach(exports: unknown, context: AdapterContext): void {
  const attachTo = (InferenceSession: { readonly prototype: object }, env: WebEnv): boolean => {
    if (attached.has(InferenceSession)) return false;
    attached.add(InferenceSession);
    new PageSessions(context, env).attachTo(InferenceSession);
    return true;
  };
  const runtime = exports as { InferenceSession: { readonly prototype: object }; env: WebEnv };
  if (isTransformers(exports)) attachToTransformers(exports, attachTo);
  else attachTo(runtime.InferenceSession, runtime.env);
}
