import { useEffect, useRef, type ReactNode } from 'react';
import { formatIsolation, type NodeDetail } from '#contracts';
import { Link } from '../parts/labels.js';
import { Causes } from './causes.js';
import { NodeState } from './node-state.js';
import { Gpus, Meters } from './use.js';

/** With `onFocused`, it takes the keyboard's focus. */
export function NodeCard({ node, onFocused }: { node: NodeDetail; onFocused?(): void }): ReactNode {
  const card = useRef<HTMLElement>(null);
  useEffect(() => {
    if (onFocused) card.current?.querySelector('a')?.focus();
    onFocused?.();
  }, [onFocused]);
  return (
    <article className={`card ${node.state.toLowerCase()}`} aria-label={node.name} ref={card}>
      <header>
        <h3>
          <Link to="node" name={node.name} />
        </h3>
        <NodeState node={node} />
      </header>
      <Meters node={node} />
      <Gpus node={node} />
      {node.isolation !== 'isolated' && (
        <p className="isolation">Projects: {formatIsolation(node.isolation)}</p>
      )}
      <Causes node={node} />
    </article>
  );
}
