import { useState } from 'preact/hooks';
import { printable } from '../../text.js';

/** A command or a source line, with a button that copies it. */
export function Copyable({ text }: { text: string }) {
  const [copied, setCopied] = useState<string>();
  const copy = ({ currentTarget }: { currentTarget: HTMLElement }) => {
    // A report that is served over plain HTTP has no clipboard, and the selection is then left for Ctrl-C.
    getSelection()?.selectAllChildren(currentTarget.previousElementSibling as Element);
    window.navigator.clipboard?.writeText(printable(text)).then(
      () => setCopied(text),
      () => {},
    );
  };
  return (
    <span class="copyable row">
      <code>{printable(text)}</code>
      <button type="button" onClick={copy}>
        {copied === text ? 'Copied' : 'Copy'}
      </button>
    </span>
  );
}
