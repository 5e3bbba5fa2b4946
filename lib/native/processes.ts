import { addon } from './addon.js';

export interface Sentinel {
  readonly pid: number;
  readonly socket: number;
}

/** native/os/process.h and sentinel.h say what these do. */
interface Processes {
  processTree(root: number, marker: string): number[];
  descriptorLimit(): number;
  socketPair(timeoutMs: number): [number, number];
  closeSocket(socket: number): void;
  /** Has the child ended and the socket closed when this thread ends. Returns what takes that back, to be called once. */
  endWithThread(pid: number, socket: number): () => void;
  requestStop(address: string, request: string): void;
  watchChildren(): void;
  fatalRealTimeSignal(): number;
  dieOf(signal: number): void;
  startSentinel(...cleanup: string[]): Sentinel | undefined;
  dismissSentinel(pid: number, socket: number): void;
}

export const processes = (): Processes => addon<Processes>();
