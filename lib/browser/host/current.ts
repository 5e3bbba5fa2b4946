// Stands in for record/current.ts. A page has one collector, which `connect` replaces.
import { PageCollector } from '../collector.js';

let collector = new PageCollector();

/** This page's collector. Until `connect` has resolved, and if the listener is gone, it does nothing. */
export const currentCollector = (): PageCollector => collector;

export function replaceCollector(next: PageCollector): void {
  collector.close();
  collector = next;
}
