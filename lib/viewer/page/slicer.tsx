import { useLayoutEffect, useState } from 'preact/hooks';
import type { Slice } from '../../analyze/slice.js';
import type { Plane } from '../protocol.js';
import { useKeys } from './keys.js';
import { allOf, indexOn, shownAxes, sliceText } from './slices.js';

export interface SliceChoice {
  /** As it was asked for. Undefined for the server's choice. */
  slice: string | undefined;
  setSlice(slice: string | undefined): void;
}

/** Chooses the two axes that are shown, and an index on each of the others. */
export function Slicer({ plane, slice: asked, setSlice, hasKeys }: SliceChoice & { plane: Plane; hasKeys: boolean }) {
  const { shape } = plane;
  // The controls run ahead of the answers, or a slider would jump back under the pointer.
  const [chosen, setChosen] = useState<{ text: string; slice: Slice }>();
  const slice = chosen && chosen.text === asked && chosen.slice.length === shape.length ? chosen.slice : plane.slice;
  const choose = (next: Slice) => {
    const text = sliceText(next, shape);
    setChosen({ text, slice: next });
    setSlice(text);
  };
  const text = asked ?? sliceText(slice, shape);
  const [typed, setTyped] = useState(text);
  useLayoutEffect(() => setTyped(text), [text]);

  const long = shape.flatMap((extent, axis) => (extent > 1 ? axis : []));
  const pairs = long.flatMap((down, i) => long.slice(i + 1).map((across) => [down, across]));
  const shown = shownAxes(slice);
  const fixed = long.filter((axis) => !shown.includes(axis));
  const show = (axes: readonly number[]) =>
    choose(slice.map(({ start }, axis) => (axes.includes(axis) ? allOf(shape[axis]) : indexOn(start))));
  const moveTo = (axis: number, index: number) =>
    index >= 0 && index < shape[axis] && choose(slice.with(axis, indexOn(index)));
  const nudge = (by: number) => fixed.slice(-1).map((axis) => moveTo(axis, slice[axis].start + by));
  useKeys(hasKeys ? { ',': () => nudge(-1), '.': () => nudge(1) } : {});

  if (shape.length === 0) return null;
  return (
    <div class="slicer small">
      <input
        type="text"
        aria-label="Slice"
        title="NumPy's indexing, such as 0,3,:,10:20"
        spellcheck={false}
        value={typed}
        onInput={({ currentTarget }) => setTyped(currentTarget.value)}
        onChange={({ currentTarget }) => setSlice(currentTarget.value.trim() || undefined)}
      />
      {pairs.length > 1 && (
        <select
          aria-label="Axes shown"
          value={shown.join()}
          onChange={({ currentTarget }) => show(pairs[currentTarget.selectedIndex])}
        >
          {pairs.map((pair) => (
            <option key={pair.join()} value={pair.join()}>
              axes {pair.join(' × ')}
            </option>
          ))}
        </select>
      )}
      {shown.some((axis) => slice[axis].count < shape[axis]) && (
        <button type="button" onClick={() => show(shown)}>
          Zoom out
        </button>
      )}
      {fixed.map((axis) => (
        <label key={axis} class="row">
          <span class="muted">axis {axis}</span>
          <input
            type="range"
            max={shape[axis] - 1}
            value={slice[axis].start}
            onInput={({ currentTarget }) => moveTo(axis, currentTarget.valueAsNumber)}
          />
        </label>
      ))}
    </div>
  );
}
