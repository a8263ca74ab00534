// The grammar of messages, for the CLI, the services and the dashboard alike.

/** Such as "1 task", "0 tasks" or, given its plural, "2 entries". */
export function counted(amount: number, noun: string, plural = `${noun}s`): string {
  return `${amount} ${amount === 1 ? noun : plural}`;
}

/** Such as "a, b and c". Past `most` items, the rest are only counted. */
export function formatList(items: readonly string[], word: 'and' | 'or' = 'and', most = 5): string {
  const shown =
    items.length > most ? [...items.slice(0, most), counted(items.length - most, 'other')] : items;
  return shown.length > 1 ? `${shown.slice(0, -1).join(', ')} ${word} ${shown.at(-1)}` : shown.join();
}

/** As one would type it at a shell. */
export function formatCommand(words: readonly string[]): string {
  return words
    .map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", String.raw`'\''`)}'`))
    .join(' ');
}

/** Such as "no such file or directory", without the code, the call and the path that Node puts around it. */
export function formatCause(error: unknown): string {
  return (error as Error).message.replace(/^E[A-Z]+: (.*?), \w+( '.*)?$/s, '$1');
}
