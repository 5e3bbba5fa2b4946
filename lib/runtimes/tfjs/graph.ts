// The steps and names of tfjs-converter.

import { CallSite } from '../../record/call-site.js';
import { type Exported, watchField } from '../intercept.js';
import type { ModelRun, OperationLog } from '../operations.js';
import { ASYNC_FRAMES } from './forward-sites.js';

interface Graph {
  readonly nodes: Record<string, { readonly name: string }>;
  readonly functions?: Record<string, Graph>;
}

interface Executor {
  readonly graph: Graph;
}

interface GraphModel {
  /** A URL, or the handler that loaded the model. */
  readonly modelUrl?: string | { readonly path?: unknown };
  readonly executor?: Executor;
}

export interface ConverterPackage {
  readonly GraphModel: Exported;
}

type AsyncCall = [inputs: unknown, outputs: unknown, isFunction?: boolean, tensorArrays?: object];
type Resumption = [inputs: unknown, stack: unknown, context: { readonly tensorArrayMap: object }];

const GENERIC_SEGMENT = /^(model|default|tfjs|\d*)$/;

const modelOf = new WeakMap<Executor, GraphModel>();
/** The call of `executeAsync` that has yet to reach its executor. Undefined if there are several, as at the first. */
const callOf = new WeakMap<GraphModel, Pick<ModelRun, 'inputs' | 'caller'> | undefined>();
const watches = new WeakMap<Executor, { executions: number; readonly undo: (() => void)[] }>();
/** Keyed by the table of tensor arrays, the one thing that an execution shares with its loops and branches alone. */
const asyncRuns = new WeakMap<object, ModelRun>();

/** The last telling part of where the model came from. A host, a password or a query never gets into a dump. */
function sourceName({ modelUrl }: GraphModel): string {
  const source = typeof modelUrl === 'string' ? modelUrl : modelUrl?.path;
  const path = typeof source === 'string' ? source.replace(/^\w+:\/\/[^/]*|[?#].*/g, '').replace(/\.json$/, '') : '';
  return path.split(/[/\\]/).findLast((segment) => !GENERIC_SEGMENT.test(segment) && segment[0] !== '.') ?? 'graph';
}

export function watchGraphModels(tf: ConverterPackage, log: OperationLog): void {
  const nameOfModel = (model: GraphModel) => log.nameOf(model, sourceName(model));

  // The executor reads a node's category to choose how to run it, and at no other time.
  function watchNodes({ nodes, functions = {} }: Graph): (() => void)[] {
    const own = Object.values(nodes).map((node) =>
      watchField(node, 'category', () => {
        if (log.scope.run && !log.idle) log.within({ task: node.name, prefix: `${node.name}/` });
      }),
    );
    return own.concat(...Object.values(functions).map(watchNodes));
  }

  /** The program can look at the nodes, so they are watched only until the last execution calls the returned function. */
  function whileExecuting(executor: Executor): () => void {
    const watch = watches.get(executor) ?? { executions: 0, undo: watchNodes(executor.graph) };
    watches.set(executor, watch);
    watch.executions++;
    return () => {
      if (--watch.executions > 0) return;
      watches.delete(executor);
      for (const undo of watch.undo) undo();
    };
  }

  function watchExecutors(executors: object): void {
    log.intercept<Executor, AsyncCall>(executors, '_executeAsync', (executor, args) => {
      const model = modelOf.get(executor);
      if (!model) return undefined;
      const run: ModelRun = { model: nameOfModel(model), inputs: args[0], ...callOf.get(model) };
      callOf.delete(model);
      args[3] ??= {};
      asyncRuns.set(args[3], run);
      const unwatch = whileExecuting(executor);
      const end = (threw: boolean) => (outcome: unknown) => {
        unwatch();
        log.guarded(() => log.endRun(run, outcome, threw));
      };
      return (promise) => void Promise.resolve(promise).then(end(false), end(true));
    });
    // Several executions may be under way, and they take turns at each await.
    log.intercept<Executor, Resumption>(executors, 'processStack', (_, [, , { tensorArrayMap }]) => {
      const run = asyncRuns.get(tensorArrayMap);
      return run && log.within({ run, phase: 'forward' });
    });
  }

  function prepare(model: GraphModel): undefined {
    const { executor } = model;
    if (!executor || modelOf.has(executor)) return;
    modelOf.set(executor, model);
    watchExecutors(Object.getPrototypeOf(executor));
  }

  log.intercept<GraphModel>(tf.GraphModel.prototype, 'executeAsync', (model, [inputs]) => {
    callOf.set(model, callOf.has(model) ? undefined : { inputs, caller: new CallSite(ASYNC_FRAMES) });
    return prepare(model);
  });
  log.intercept<GraphModel>(tf.GraphModel.prototype, 'execute', (model, [inputs]) => {
    prepare(model);
    const leave = log.withinModel(() => nameOfModel(model), inputs);
    const unwatch = model.executor && whileExecuting(model.executor);
    return (outcome, threw) => {
      unwatch?.();
      leave(outcome, threw);
    };
  });
}
