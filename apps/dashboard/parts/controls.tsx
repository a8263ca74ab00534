import { useEffect, useRef, useState, type ReactNode } from 'react';

const TYPING_PAUSE_MS = 200;

interface Props<T> {
  label: string;
  value: T;
  onChange(value: NoInfer<T>): void;
}

/** The key `/` goes to the one that is not `secondary`. */
export function Search({
  label,
  value,
  onChange,
  secondary,
}: Props<string> & { secondary?: boolean }): ReactNode {
  const input = useRef<HTMLInputElement>(null);
  const [typed, setTyped] = useState(value);
  useEffect(() => {
    if (typed.trim() === value) return;
    const timer = setTimeout(() => onChange(typed.trim()), TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [typed, value, onChange]);
  useEffect(() => {
    const focus = (event: KeyboardEvent): void => {
      if (secondary || event.key !== '/' || event.target instanceof HTMLInputElement) return;
      event.preventDefault();
      input.current?.focus();
    };
    addEventListener('keydown', focus);
    return () => removeEventListener('keydown', focus);
  }, [secondary]);
  return (
    <input
      ref={input}
      type="search"
      aria-label={label}
      className={secondary ? 'short' : undefined}
      placeholder={label}
      maxLength={253}
      value={typed}
      onChange={(event) => setTyped(event.target.value)}
    />
  );
}

type Options<T> = { options: [value: T, text: ReactNode][] };

export function Choice<T extends string | number>(props: Props<T> & Options<T>): ReactNode {
  return (
    <div className="choice" role="group" aria-label={props.label}>
      {props.options.map(([value, text]) => (
        <button key={value} aria-pressed={value === props.value} onClick={() => props.onChange(value)}>
          {text}
        </button>
      ))}
    </div>
  );
}
