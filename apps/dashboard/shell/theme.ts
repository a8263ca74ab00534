import { Store } from '../live/store.js';

type Theme = 'light' | 'dark';

const STORAGE_KEY = 'berth.theme';
const prefersDark = matchMedia('(prefers-color-scheme: dark)');
const systemTheme = (): Theme => (prefersDark.matches ? 'dark' : 'light');

function apply(): Theme {
  const chosen = (localStorage.getItem(STORAGE_KEY) as Theme | null) ?? systemTheme();
  return (document.documentElement.dataset.theme = chosen);
}

export const theme = new Store(apply());
prefersDark.addEventListener('change', () => theme.set(apply()));

/** Choosing what the system has goes back to following the system. */
export function chooseTheme(chosen: Theme): void {
  if (chosen === systemTheme()) localStorage.removeItem(STORAGE_KEY);
  else localStorage.setItem(STORAGE_KEY, chosen);
  theme.set(apply());
}
