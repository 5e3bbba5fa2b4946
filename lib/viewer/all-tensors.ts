import { describeTensor } from '../analyze/describe.js';
import type { DumpTensor } from '../read/dump.js';
import type { Compared } from './comparison.js';
import type { IndexedDump } from './indexed-dump.js';
import type { RowSource, Series } from './order.js';
import type { PairMatch, Ref, Row } from './protocol.js';

export interface FoundTensor {
  readonly tensor: DumpTensor;
  readonly at: number;
  readonly side: IndexedDump;
}

/** The tensors of A and then those of B, with what the comparison says of each. */
export class AllTensors implements RowSource {
  readonly count: number;

  constructor(
    readonly a: IndexedDump,
    readonly compared?: Compared,
  ) {
    this.count = (compared?.b ?? a).tensors.end;
  }

  sideOf(at: number): IndexedDump {
    return this.compared && at >= this.a.tensors.end ? this.compared.b : this.a;
  }

  find(ref: Ref): FoundTensor {
    const isBareNumber = ref.name === undefined && ref.id === undefined;
    const side = isBareNumber ? this.sideOf(ref.at) : ((ref.side && this.compared?.b) ?? this.a);
    return { ...side.tensors.find(ref), side };
  }

  get(at: number): DumpTensor | undefined {
    return this.sideOf(at).tensors.get(at);
  }

  number(at: number, column: 'min' | 'max' | 'steps'): number {
    return this.sideOf(at).tensors.number(at, column);
  }

  isFinite(at: number): boolean {
    return this.sideOf(at).tensors.isFinite(at);
  }

  isListed(at: number): boolean {
    return at < this.a.tensors.end || this.isUnpaired(at);
  }

  isUnpaired(at: number): boolean {
    return this.compared?.unpaired.has(at) ?? false;
  }

  isBookkeeping(at: number): boolean {
    return this.sideOf(at).series.isBookkeeping(at) && this.isFinite(at) && this.matchOf(at)?.equal !== false;
  }

  matchOf(at: number): PairMatch | undefined {
    return this.compared?.matches.get(at);
  }

  seriesOf(at: number): Series {
    return this.sideOf(at).series.of(at);
  }

  partnerName(at: number): string | undefined {
    const match = this.matchOf(at);
    return match && this.seriesOf(match.partner).name;
  }

  partnerOf(at: number): DumpTensor | undefined {
    return this.get(this.matchOf(at)?.partner ?? -1);
  }

  /** Null if a running dump has evicted it. */
  rowAt(at: number, tensor = this.get(at)): Row | null {
    if (!tensor) return null;
    const { op, module } = this.seriesOf(at);
    return {
      ...describeTensor(tensor),
      ...this.sideOf(at).tensors.refTo(at),
      op,
      module,
      match: this.matchOf(at),
      partnerName: this.partnerName(at),
      bookkeeping: this.isBookkeeping(at) || undefined,
      unpaired: this.isUnpaired(at) || undefined,
    };
  }
}
