import { useEffect, useState } from 'preact/hooks';

const system = matchMedia('(prefers-color-scheme: dark)');
const root = document.documentElement;

/** A colour of theme.css, for a canvas. */
export const color = (name: string): string => getComputedStyle(root).getPropertyValue(`--${name}`).trim();

export const currentTheme = (): string | undefined => root.dataset.theme;

/** Follows the system's theme, and returns a switch to the other. A change draws the calling component again. */
export function useTheme(): () => void {
  const [isDark, setDark] = useState(system.matches);
  root.dataset.theme = isDark ? 'dark' : 'light';
  useEffect(() => system.addEventListener('change', () => setDark(system.matches)), []);
  return () => setDark(!isDark);
}
