package fireworks.agent;

import java.lang.ref.Reference;
import java.lang.ref.ReferenceQueue;
import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** A set that keeps nothing alive. Unlike WeakHashMap, it never calls a member's hashCode, which may be the action's. */
final class WeakSet {
    private final Set<Member> members = new HashSet<>();
    private final ReferenceQueue<Object> collected = new ReferenceQueue<>();

    synchronized void add(Object object) {
        for (Reference<?> gone; (gone = collected.poll()) != null; ) {
            members.remove(gone);
        }
        members.add(new Member(object, collected));
    }

    synchronized void remove(Object object) {
        members.remove(new Member(object, null));
    }

    synchronized boolean contains(Object object) {
        return members.contains(new Member(object, null));
    }

    synchronized Object[] toArray() {
        List<Object> alive = new ArrayList<>();
        for (Member member : members) {
            Object object = member.get();
            if (object != null) {
                alive.add(object);
            }
        }
        return alive.toArray();
    }

    private static final class Member extends WeakReference<Object> {
        private final int hash;

        Member(Object object, ReferenceQueue<Object> queue) {
            super(object, queue);
            hash = System.identityHashCode(object);
        }

        @Override
        public int hashCode() {
            return hash;
        }

        @Override
        public boolean equals(Object other) {
            Object object = get();
            return other == this || object != null && other instanceof Member && ((Member) other).get() == object;
        }
    }
}
