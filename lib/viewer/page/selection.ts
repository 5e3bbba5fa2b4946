// Which tensor or task is shown: the one in the URL, or until the user chooses, the one that the answer names.
import { useLayoutEffect } from 'preact/hooks';
import type { Overview, Ref, Statement } from '../protocol.js';
import { formatQuery, type QueryFields, refOf } from '../query.js';
import { type Asked, useAnswer } from './ask.js';
import { useKeys } from './keys.js';
import type { Gesture, Navigate } from './url-state.js';

/** `also` changes the URL in the same entry of the history. */
export type Select = (ref: Ref, gesture?: Gesture, also?: QueryFields) => void;

export interface SelectionState {
  detail: Asked<'tensor'>;
  /** The finding whose task is shown in the place of a tensor. */
  finding: Statement | undefined;
  /** The tensor's index, or -1. */
  selected: number;
  select: Select;
  selectTask(statement: Statement): void;
}

const NOTHING: QueryFields = {
  ...refOf({} as Ref),
  shift: undefined,
  slice: undefined,
  task: undefined,
  page: undefined,
};

/** On a narrow screen the panel lies above the lists, where a click would otherwise change it unseen. */
function revealPanel(): void {
  const panel = document.querySelector('.detail');
  const top = panel?.getBoundingClientRect().top ?? 0;
  if (top < 0 || top > innerHeight / 2) panel?.scrollIntoView();
}

export function useSelection(overview: Overview, url: QueryFields, navigate: Navigate): SelectionState {
  const { statements } = overview;
  // A harmless remark is not what the user came for.
  const main = statements.find(
    ({ refs, task, severity }, i) => (refs.length > 0 || task) && (i === 0 || severity !== 'fine'),
  );
  const isChosen = url.at !== undefined || url.name !== undefined;
  const named = (url.task !== undefined && statements[url.task]?.task && statements[url.task]) || main;
  const finding = !isChosen && named?.task ? named : undefined;
  const wanted = refOf(isChosen ? { ...url, at: url.at ?? 0 } : (main?.refs[0] ?? { at: 0 }));
  const query = finding || overview.tensors === 0 ? null : { ...wanted, shift: url.shift };
  const detail = useAnswer('tensor', query, overview.version);
  const found = detail.waiting || detail.error ? undefined : detail.answer?.row;

  // The URL gets all that finds the tensor again: the steps that were asked for are taken, and indexes may have moved.
  useLayoutEffect(() => {
    if (!isChosen || !found) return;
    const isAnswered = (now: QueryFields) => now.at === url.at && now.id === url.id && now.shift === url.shift;
    const isExact = !url.shift && `${formatQuery(wanted)}` === `${formatQuery(refOf(found))}`;
    if (!isExact) navigate((now) => (isAnswered(now) ? { ...refOf(found), shift: undefined } : {}), 'amend');
  }, [found]);

  const show = (fields: QueryFields, gesture?: Gesture) => {
    navigate({ ...NOTHING, ...fields }, gesture);
    if (!gesture) revealPanel();
  };
  const stepBy = (by: number) =>
    query &&
    navigate((now) => ({ ...(now.at === undefined && wanted), shift: (now.shift ?? 0) + by, page: undefined }), 'move');
  useKeys({ a: () => show({}), '[': () => stepBy(-1), ']': () => stepBy(1) });
  return {
    detail,
    finding,
    selected: !query || (detail.error && !detail.waiting) ? -1 : (found?.at ?? wanted.at),
    select: (ref, gesture, also) => show({ ...refOf(ref), ...also }, gesture),
    selectTask: (statement) => show({ task: statements.indexOf(statement) }),
  };
}
