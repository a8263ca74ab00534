import { sha256 } from '@noble/hashes/sha2.js';
import { useMutation } from '@tanstack/react-query';
import { useEffect, useRef, useState, type ReactNode } from 'react';
import { readResults } from '#client';
import { formatBytes } from '#contracts';
import { useConnection } from '../live/connection.js';

/** The browser needs a moment to take the file over. */
const KEEP_URL_MS = 60_000;

interface Props {
  job: string;
  task: number;
  digest: string;
}

function save(parts: Blob[], name: string): void {
  const href = URL.createObjectURL(new Blob(parts, { type: 'application/gzip' }));
  Object.assign(document.createElement('a'), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEEP_URL_MS);
}

/** Saves a task's stored results, once all of them have arrived and match their digest. */
export function Download(stored: Props): ReactNode {
  const { client } = useConnection();
  const [readBytes, setReadBytes] = useState(0);
  const reading = useRef<AbortController>(undefined);
  useEffect(() => () => reading.current?.abort(), []);
  const { mutate, isPending, error } = useMutation({
    async mutationFn() {
      const { signal } = (reading.current = new AbortController());
      // A browser can keep blobs on disk, and arrays only in memory.
      const parts: Blob[] = [];
      setReadBytes(0);
      for await (const part of readResults(client, stored, { signal, hash: sha256.create() })) {
        parts.push(new Blob([part as Uint8Array<ArrayBuffer>]));
        setReadBytes((before) => before + part.length);
      }
      save(parts, `${stored.job}-${stored.task}.tar.gz`);
    },
  });
  return (
    <>
      <button
        aria-label={`Download the results of task ${stored.task}`}
        aria-disabled={isPending}
        onClick={() => isPending || mutate()}
      >
        {isPending ? `Reading… ${readBytes > 0 ? formatBytes(readBytes) : ''}` : 'Download'}
      </button>
      {error && (
        <p className="notice bad prose" role="alert">
          Nothing was saved: {error.message}
        </p>
      )}
    </>
  );
}
