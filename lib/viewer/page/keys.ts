import { useLayoutEffect, useRef } from 'preact/hooks';

export const SHORTCUTS = [
  ['j  k  ↓  ↑', 'Next and previous tensor in the table'],
  ['n  p', 'Next and previous page'],
  ['[  ]', 'The same tensor a step earlier and later'],
  ['i  o', 'Its first input, and its first consumer'],
  [',  .', 'Previous and next slice'],
  ['a', 'Back to the answer'],
  ['/', 'Search'],
  ['t', 'Light or dark'],
  ['?', 'This list'],
] as const;

/** Runs an action on its key, unless the key is meant for a field, a dialog or the browser. */
export function useKeys(actions: Readonly<Record<string, () => unknown>>): void {
  const latest = useRef(actions);
  latest.current = actions;
  useLayoutEffect(() => {
    const press = (event: KeyboardEvent) => {
      const field = (event.target as Element).closest('input, select');
      const isTyped = field && (field.matches('[type=search], [type=text], select') || event.key.startsWith('Arrow'));
      if (document.querySelector('dialog[open]')) return;
      // Many keyboards reach the brackets with AltGr, which counts as Ctrl and Alt.
      const isChord = event.metaKey || (event.ctrlKey && !event.altKey) || (event.altKey && event.key.length > 1);
      if (isTyped || isChord || event.defaultPrevented || !Object.hasOwn(latest.current, event.key)) return;
      event.preventDefault();
      latest.current[event.key]();
    };
    addEventListener('keydown', press);
    return () => removeEventListener('keydown', press);
  }, []);
}
