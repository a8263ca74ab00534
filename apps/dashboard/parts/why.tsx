import type { ReactNode } from 'react';
import { useAnswer } from '../live/connection.js';
import { toneOf } from './labels.js';
import { Loaded } from './states.js';

/** What `berth why` says of a job or group. */
export function Why({ of }: { of: string }): ReactNode {
  const answer = useAnswer('why', { of });
  return (
    <section className={`panel why ${toneOf(answer.data?.state ?? '')}`} aria-label="Why">
      <Loaded answer={answer}>
        {({ summary, details }) => (
          <>
            <p>{summary}</p>
            <ul>
              {details.map((detail, index) => (
                <li key={index}>{detail}</li>
              ))}
            </ul>
          </>
        )}
      </Loaded>
    </section>
  );
}
