// The one pass that is made over all of a dump before its page is shown.
import type { Dump, DumpEvent, DumpTensor, StreamInfo } from '../read/dump.js';
import { type Skim, type Stretch, TRAIT } from '../read/skim.js';

/** The numbers that are kept for each tensor. `min` and `max` are NaN if no value is finite, and no step is -1. */
export const COLUMN = { min: 0, max: 1, series: 2, step: 3, traits: 4 } as const;
export const COLUMNS = 5;

/** The tensors of one stream, or those of a file. */
export interface Lane {
  readonly stream: StreamInfo | null;
  count: number;
  /** The numbers of its tensors, in parts. */
  readonly parts: Float64Array[];
  /** Where reading can take up: the place in the skim, and how many of the lane's tensors come before that. */
  readonly marks: { readonly place: number; readonly before: number }[];
  lastPlace: number;
}

export class Survey {
  readonly #lanes = new Map<StreamInfo | null, Lane>();
  readonly #skim: Skim | undefined;
  readonly #events: Iterable<DumpEvent | Stretch>;

  constructor(readonly dump: Dump) {
    this.#skim = dump.skim?.();
    this.#events = this.#watch(this.#skim?.events ?? dump.events());
  }

  /** The dump, for a reader that skims it once. That reader's pass is then the survey's too, and sees the same moment. */
  shared(): Dump {
    const skim = this.#skim && (() => ({ ...this.#skim, events: this.#events }));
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
    return stream && this.#skim ? this.#skim.reread(stream, place) : this.dump.events();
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
      parts: [],
      marks: [{ place: 0, before: 0 }],
      lastPlace: 0,
    };
    this.#lanes.set(stream, lane);
    const place = stream && this.#skim ? this.#skim.place(stream) : 0;
    // A tensor that comes on its own may have begun at an earlier place, so that reading from here would miss it.
    if (place > lane.lastPlace && event.kind === 'stretch') lane.marks.push({ place, before: lane.count });
    lane.lastPlace = Math.max(place, 0);
    const part = event.kind === 'stretch' ? numbersOfStretch(event) : numbersOfTensor(event);
    lane.parts.push(part);
    lane.count += part.length / COLUMNS;
  }
}

function numbersOfStretch({ count, min, max, series, steps, traits }: Stretch): Float64Array {
  const numbers = new Float64Array(count * COLUMNS);
  for (let row = 0, at = 0; row < count; row++, at += COLUMNS) {
    numbers[at + COLUMN.min] = min[row];
    numbers[at + COLUMN.max] = max[row];
    numbers[at + COLUMN.series] = series[row];
    numbers[at + COLUMN.step] = steps[row];
    numbers[at + COLUMN.traits] = traits[row];
  }
  return numbers;
}

function numbersOfTensor({ stats: { min, max, nan, posInf, negInf }, series, step }: DumpTensor): Float64Array {
  const traits = (nan > 0 ? TRAIT.nan : 0) | (posInf + negInf > 0 ? TRAIT.inf : 0);
  return Float64Array.of(min ?? Number.NaN, max ?? Number.NaN, series, step ?? -1, traits);
}
