import { QueryClientProvider } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import { ConnectionContext } from '../live/connection.js';
import { useStore } from '../live/store.js';
import { Confirmation } from '../parts/action.js';
import { Loading } from '../parts/states.js';
import { Header } from './header.js';
import { Main } from './main.js';
import { session } from './session.js';
import { SignIn } from './sign-in.js';

export function App(): ReactNode {
  const current = useStore(session);
  if (current.state === 'out') return <SignIn problem={current.problem} />;
  if (current.state === 'opening')
    return (
      <main className="gate">
        <Loading>{current.problem ? `Waiting for the cluster: ${current.problem}` : 'Signing in…'}</Loading>
      </main>
    );
  return (
    <ConnectionContext value={current.connection}>
      <QueryClientProvider client={current.connection.queries}>
        <Header />
        <Main />
        <Confirmation />
      </QueryClientProvider>
    </ConnectionContext>
  );
}
