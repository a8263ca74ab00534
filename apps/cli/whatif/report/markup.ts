import { plain } from '../../output/print.js';

/** Text that is already HTML. Anything else is escaped on its way into a page. */
export class Markup {
  constructor(readonly text: string) {}
}

type Content = Markup | string | number | false | undefined | readonly Content[];

function textOf(content: Content): string {
  if (content instanceof Markup) return content.text;
  if (content === undefined || content === false) return '';
  if (typeof content === 'number') return String(Number(content.toFixed(1)));
  if (typeof content !== 'string') return content.map(textOf).join('');
  return plain(content).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** A template whose values are text, but for those that it made itself. Numbers are coordinates, and are rounded. */
export function markup(parts: TemplateStringsArray, ...values: Content[]): Markup {
  return new Markup(parts.map((part, at) => part + textOf(values[at])).join(''));
}
