/** Brings a list's current entry into view, or else its start. `scrollIntoView` would move a narrow page too. */
export function revealCurrent(scroller: HTMLElement | null | undefined): void {
  if (!scroller) return;
  const entry = scroller.querySelector<HTMLElement>('[aria-current=true]');
  const { scrollTop, clientHeight } = scroller;
  const [top, height] = [entry?.offsetTop ?? 0, entry?.offsetHeight ?? 0];
  if (!entry || top - height < scrollTop || top + height > scrollTop + clientHeight)
    scroller.scrollTop = top - clientHeight / 2;
}
