import { AT, NAN_USES, TASK_TRAIT } from '../../layout.js';
import { decodeEdge, type NaNUse } from '../../native/format.js';
import { nanUseOf, opName } from '../../native/nan-use.js';
import type { Edge, StreamInfo, TaskBegin, TaskDetails } from '../dump.js';
import { type Heads, LABEL } from './frames.js';

/** A view on a TaskBegin frame's head. Its strings and edges are decoded when they are asked for. */
export class StoredTask implements TaskBegin {
  readonly kind = 'begin';
  readonly id: number;
  readonly step: number;
  readonly replayed: boolean;
  readonly hasOwnCount: boolean;
  readonly #heads: Heads;
  readonly #at: number;
  #details: TaskDetails | undefined;

  constructor(
    readonly stream: StreamInfo,
    heads: Heads,
    at: number,
  ) {
    this.id = heads.u64(at + AT.value);
    this.step = heads.u32(at + AT.step);
    this.replayed = (heads.u32(at + AT.detail) & TASK_TRAIT.replayed) !== 0;
    this.hasOwnCount = (heads.u32(at + AT.detail) & TASK_TRAIT.ownCount) !== 0;
    this.#heads = heads;
    this.#at = at;
  }

  get name(): string {
    return this.#heads.string(this.#at + AT.eventLabel, LABEL.name);
  }

  get model(): string | null {
    return this.#heads.string(this.#at + AT.eventLabel, LABEL.model) || null;
  }

  get label(): string | null {
    return this.#heads.string(this.#at + AT.eventLabel, LABEL.task) || null;
  }

  get details(): TaskDetails {
    this.#details ??= JSON.parse(this.#heads.string(this.#at + AT.eventLabel, LABEL.text) || '{}') as TaskDetails;
    return this.#details;
  }

  get edges(): readonly Edge[] {
    const heads = this.#heads;
    const edges: Edge[] = [];
    for (let at = heads.labelEnd(this.#at + AT.eventLabel); at < heads.next(this.#at); at += 8) {
      edges.push(decodeEdge(heads.u64(at)));
    }
    return edges;
  }

  get nanUse(): NaNUse {
    if (this.#heads.bytes[this.#at + AT.version] === 1) return nanUseOf(opName(this.details.op, this.name), false);
    return NAN_USES[this.#heads.u32(this.#at + AT.detail) & TASK_TRAIT.nanUse];
  }
}
