import { Fragment, type ReactNode } from 'react';

interface Props {
  title: string;
  /** Beside the title. */
  tools?: ReactNode;
  children?: ReactNode;
}

/** `children` follow the title, and `tools` go to the far end. */
export function Heading({ title, tools, children }: Props): ReactNode {
  return (
    <div className="heading">
      <h1>{title}</h1>
      {children}
      <div className="tools">{tools}</div>
    </div>
  );
}

export function Panel({ title, tools, children }: Props): ReactNode {
  return (
    <section className="panel" aria-label={title}>
      <header>
        <h2>{title}</h2>
        <div className="tools">{tools}</div>
      </header>
      {children}
    </section>
  );
}

/** Facts that have no value are left out. */
export function Facts({ facts }: { facts: Record<string, ReactNode> }): ReactNode {
  const known = Object.entries(facts).filter(([, value]) => value || value === 0);
  return (
    <dl className="facts">
      {known.map(([name, value]) => (
        <Fragment key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </Fragment>
      ))}
    </dl>
  );
}

export function Figure({ title, value, of, children }: Props & { value: string; of?: string }): ReactNode {
  return (
    <section className="panel figure" aria-label={title}>
      <h2>{title}</h2>
      <p>
        <strong>{value}</strong> <span className="muted">{of}</span>
      </p>
      {children}
    </section>
  );
}
