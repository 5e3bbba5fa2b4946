const INTERRUPTS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/**
 * Handles the signals that ask a command to end, until the returned function is called. Only the first of each is handled,
 * so a second Ctrl-C ends the process at once.
 */
export function onInterrupt(listener: (signal: NodeJS.Signals) => void): () => void {
  for (const signal of INTERRUPTS) process.once(signal, listener);
  return () => {
    for (const signal of INTERRUPTS) process.off(signal, listener);
  };
}
