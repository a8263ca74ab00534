import { useMutation } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import type { BerthClient } from '#client';
import { parseEvent } from '#contracts';
import { useConnection } from '../live/connection.js';

/** The last position in or before the second that starts at `instantMs`. */
async function positionAt(client: BerthClient, instantMs: number, head: number): Promise<number> {
  let [low, high] = [1, head];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    const [entry] = (await client.query('events.list', { after: middle - 1, limit: 1 })).entries;
    if (entry && Date.parse(parseEvent(entry).time) < instantMs + 1000) low = middle;
    else high = middle - 1;
  }
  return low;
}

export function GoToTime({ head, onFound }: { head: number; onFound(position: number): void }): ReactNode {
  const { client } = useConnection();
  const search = useMutation({
    mutationFn: (typed: string) => positionAt(client, new Date(typed).getTime(), head),
    onSuccess: (position) => onFound(position),
  });
  return (
    <form
      className="tools"
      onSubmit={(event) => {
        event.preventDefault();
        search.mutate(String(new FormData(event.currentTarget).get('time')));
      }}
    >
      {search.error && <span role="alert">{search.error.message}</span>}
      <input name="time" type="datetime-local" step={1} aria-label="Time" required />
      <button>Go to time</button>
    </form>
  );
}
