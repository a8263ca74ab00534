import type { ReactNode } from 'react';

/** What the marks of a picture mean, by their class. */
export function Key({ marks }: { marks: Record<string, string> }): ReactNode {
  return (
    <ul className="key">
      {Object.entries(marks).map(([mark, meaning]) => (
        <li key={mark}>
          <i className={mark} /> {meaning}
        </li>
      ))}
    </ul>
  );
}
