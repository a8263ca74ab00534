import { fileURLToPath } from 'node:url';

/** The top of the checkout, as seen from `dist`. */
export const ROOT = fileURLToPath(new URL('../../../', import.meta.url));

export interface Generated {
  /** From the top of the checkout. */
  path: string;
  text: string;
  /** With a name, only what is between `<!-- generated: NAME -->` and `<!-- end: NAME -->` is replaced. */
  section?: string;
}

export type Generator = () => Generated[] | Promise<Generated[]>;
