/** Remembers `make(text)` for the most recently used texts. */
export function boundedCache<T>(maxEntries: number, make: (text: string) => T): (text: string) => T {
  const entries = new Map<string, T>();
  return (text) => {
    const value = entries.get(text) ?? make(text);
    entries.delete(text);
    entries.set(text, value);
    if (entries.size > maxEntries) entries.delete(entries.keys().next().value ?? text);
    return value;
  };
}
