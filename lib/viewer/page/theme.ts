import { useEffect, useState } from 'preact/hooks';

const system = matchMedia('(prefers-color-scheme: dark)');
const root = document.documentElement;

export const currentTheme = (): string | undefined => root.dataset.theme;

/** A chart asks for a colour with each of its thousand bars. */
const pairs: Record<string, string[]> = {};

/** A colour of theme.css, for a canvas. */
export function color(name: string): string {
  pairs[name] ??= getComputedStyle(root).getPropertyValue(`--${name}`).match(/#\w+/g) as string[];
  const [light, dark] = pairs[name];
  return currentTheme() === 'dark' ? dark : light;
}

/** Applies the theme that was chosen, or else the system's. A change draws the calling component again. */
export function useTheme(chosen: string | undefined): string {
  const [isDark, setDark] = useState(system.matches);
  root.dataset.theme = chosen ?? (isDark ? 'dark' : 'light');
  useEffect(() => system.addEventListener('change', () => setDark(system.matches)), []);
  return root.dataset.theme;
}
