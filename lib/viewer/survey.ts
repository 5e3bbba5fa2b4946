// The one pass that is made over all of a dump before its page is shown.
import type { Dump, DumpEvent, DumpTensor, StreamInfo } from '../read/dump.js';
import { type Skim, type Stretch, TRAIT } from '../read/skim.js';

/** The numbers that are kept for each tensor. `min` and `max` are NaN if no value is finite, and no step is -1. */
export interface Columns {
  readonly min: Float64Array;
  readonly max: Float64Array;
  readonly series: Float64Array;
  readonly step: Float64Array;
  readonly traits: Uint8Array;
}

const NAMES = ['min', 'max', 'series', 'step', 'traits'] as const;
/** Room that is not yet written takes no memory, so a large factor is cheap and saves copies. */
const GROWTH = 4;

const columnsFor = (count: number): Columns => ({
  min: new Float64Array(count),
  max: new Float64Array(count),
  series: new Float64Array(count),
  step: new Float64Array(count),
  traits: new Uint8Array(count),
});

type Rows = Record<keyof Columns, Float64Array | Uint32Array | Uint8Array>;

function copy(from: Rows, count: number, to: Columns, at: number): void {
  for (const name of NAMES) to[name].set(from[name].subarray(0, count), at);
}

/** The columns of lanes, one after another, with room for `room` tensors. */
function joined(lanes: readonly Lane[], room: number): Columns {
  const columns = columnsFor(room);
  let at = 0;
  for (const lane of lanes) {
    copy(lane.columns, lane.count, columns, at);
    at += lane.count;
  }
  return columns;
}

/** The columns of all lanes, which give up their own. They may be longer than `count`. */
export function takeColumns(lanes: readonly Lane[], count: number): Columns {
  const columns = lanes.length === 1 ? lanes[0].columns : joined(lanes, count);
  for (const lane of lanes) lane.columns = columnsFor(0);
  return columns;
}

/** The tensors of one stream, or those of a file. */
export interface Lane {
  readonly stream: StreamInfo | null;
  count: number;
  columns: Columns;
  /** Where reading can take up: the place in the skim, and how many of the lane's tensors come before that. */
  readonly marks: { readonly place: number; readonly before: number }[];
  lastPlace: number;
}

export class Survey {
  readonly #lanes = new Map<StreamInfo | null, Lane>();
  readonly skim: Skim | undefined;
  readonly #events: Iterable<DumpEvent | Stretch>;

  constructor(readonly dump: Dump) {
    this.skim = dump.skim?.();
    this.#events = this.#watch(this.skim?.events ?? dump.events());
  }

  /** The dump, for a reader that skims it once. That reader's pass is then the survey's too, and sees the same moment. */
  shared(): Dump {
    const skim = this.skim && (() => ({ ...this.skim, events: this.#events }));
    return new Proxy(this.dump, {
      get(dump, key: keyof Dump) {
        const value = key === 'skim' ? skim : dump[key];
        return typeof value === 'function' ? value.bind(dump) : value;
      },
    });
  }

  /** By rank, and within one as the dump lists its streams. */
  lanes(): Lane[] {
    for (const _event of this.#events);
    return [null, ...this.dump.streams].flatMap((stream) => this.#lanes.get(stream) ?? []);
  }

  reread({ stream }: Lane, place: number): Iterable<DumpEvent> {
    return stream && this.skim ? this.skim.reread(stream, place) : this.dump.events();
  }

  *#watch(events: Iterable<DumpEvent | Stretch>): Generator<DumpEvent | Stretch> {
    for (const event of events) {
      if (event.kind === 'stretch' || event.kind === 'tensor') this.#add(event);
      yield event;
    }
  }

  #add(event: DumpTensor | Stretch): void {
    const { stream } = event;
    const lane = this.#lanes.get(stream) ?? {
      stream,
      count: 0,
      columns: columnsFor(256),
      marks: [{ place: 0, before: 0 }],
      lastPlace: 0,
    };
    this.#lanes.set(stream, lane);
    const place = stream && this.skim ? this.skim.place(stream) : 0;
    // A tensor that comes on its own may have begun at an earlier place, so that reading from here would miss it.
    if (place > lane.lastPlace && event.kind === 'stretch') lane.marks.push({ place, before: lane.count });
    lane.lastPlace = Math.max(place, 0);
    const count = event.kind === 'stretch' ? event.count : 1;
    let room = lane.columns.min.length;
    while (room < lane.count + count) room *= GROWTH;
    if (room > lane.columns.min.length) lane.columns = joined([lane], room);
    if (event.kind === 'stretch') {
      const { min, max, series, steps, traits } = event;
      copy({ min, max, series, step: steps, traits }, count, lane.columns, lane.count);
    } else put(event, lane.columns, lane.count);
    lane.count += count;
  }
}

function put({ stats: { min, max, nan, posInf, negInf }, series, step }: DumpTensor, to: Columns, at: number): void {
  to.min[at] = min ?? Number.NaN;
  to.max[at] = max ?? Number.NaN;
  to.series[at] = series;
  to.step[at] = step ?? -1;
  to.traits[at] = (nan > 0 ? TRAIT.nan : 0) | (posInf + negInf > 0 ? TRAIT.inf : 0);
}
