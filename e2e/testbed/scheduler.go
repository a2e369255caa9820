package testbed

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"fireworks/internal/whisk"
	"fireworks/rig"
)

// A Call is one that a Scheduler has got. TransactionID, ContainerID and LastDuration differ from run to run.
type Call struct {
	InvocationNamespace, Fqn, Rev, ActivationMessage string
	Warmed, Alive                                    bool
	TransactionID, ContainerID                       string
	LastDuration                                     json.Number
}

// A Scheduler stands in for OpenWhisk's FPC scheduler, with one queue and real gRPC. As with that, a fetch that its
// client has given up still takes an activation.
type Scheduler struct {
	Port   int
	server *grpc.Server
	queue  chan []byte

	mu    sync.Mutex
	calls []Call
	open  int
	// instead is the answer to every fetch, if it is set. held keeps those that are open from ending empty.
	instead string
	held    bool
}

// NewScheduler listens on the services' address.
func NewScheduler() (*Scheduler, error) {
	requests, err := describeRequests()
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", rig.ServiceIP+":0")
	if err != nil {
		return nil, err
	}
	s := &Scheduler{Port: listener.Addr().(*net.TCPAddr).Port, queue: make(chan []byte, 10_000)}
	s.server = grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		switch method, _ := grpc.MethodFromServerStream(stream); method {
		case "/activation.ActivationService/FetchActivation":
			return s.serve(stream, requests.ByName("Fetch"), s.fetch)
		case "/activation.ActivationService/RescheduleActivation":
			return s.serve(stream, requests.ByName("Reschedule"), func(Call) proto.Message { return wrapperspb.Bool(true) })
		}
		return errors.New("no such method")
	}))
	go func() { _ = s.server.Serve(listener) }() // It ends with Close.
	return s, nil
}

// describeRequests gives the protobuf library their form, so that it checks what the invoker encodes by hand.
func describeRequests() (protoreflect.MessageDescriptors, error) {
	message := func(name string, fields ...string) *descriptorpb.DescriptorProto {
		described := &descriptorpb.DescriptorProto{Name: &name}
		for at, name := range fields {
			field := &descriptorpb.FieldDescriptorProto{Name: &name, Number: new(int32(at + 1)), Type: descriptorpb.FieldDescriptorProto_TYPE_STRING.Enum()}
			switch name {
			case "warmed", "alive":
				field.Type = descriptorpb.FieldDescriptorProto_TYPE_BOOL.Enum()
			case "lastDuration":
				field.Type, field.TypeName = descriptorpb.FieldDescriptorProto_TYPE_MESSAGE.Enum(), new(".google.protobuf.Int64Value")
			}
			described.Field = append(described.Field, field)
		}
		return described
	}
	file, err := protodesc.NewFile(&descriptorpb.FileDescriptorProto{
		Name: new("activation.proto"), Syntax: new("proto3"), Dependency: []string{"google/protobuf/wrappers.proto"},
		MessageType: []*descriptorpb.DescriptorProto{
			message("Fetch", "transactionId", "invocationNamespace", "fqn", "rev", "containerId", "warmed", "lastDuration", "alive"),
			message("Reschedule", "invocationNamespace", "fqn", "rev", "activationMessage"),
		},
	}, protoregistry.GlobalFiles)
	if err != nil {
		return nil, err
	}
	return file.Messages(), nil
}

func (s *Scheduler) serve(stream grpc.ServerStream, form protoreflect.MessageDescriptor, answer func(Call) proto.Message) error {
	request := dynamicpb.NewMessage(form)
	if err := stream.RecvMsg(request); err != nil {
		return err
	}
	var call Call
	if err := json.Unmarshal([]byte(protojson.Format(request)), &call); err != nil {
		return err
	}
	s.locked(func() { s.calls, s.open = append(s.calls, call), s.open+1 })
	defer s.locked(func() { s.open-- })
	return stream.SendMsg(answer(call))
}

func (s *Scheduler) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *Scheduler) fetch(call Call) proto.Message {
	for range 25 {
		var instead string
		if s.locked(func() { instead = s.instead }); instead != "" {
			return wrapperspb.String(`{"message":{"type":"` + instead + `"}}`)
		} else if !call.Alive {
			break
		}
		select {
		case message := <-s.queue:
			return wrapperspb.String(fmt.Sprintf(`{"message":%s}`, message))
		case <-time.After(time.Second):
		}
		var held bool
		if s.locked(func() { held = s.held }); !held {
			break
		}
	}
	return wrapperspb.String(`{"message":{"noActivationMessage":"no activation message exist","type":"NoActivationMessage"}}`)
}

// Order returns a creation, with the members that an invoker reads, of a container for a Node.js action in guest.
func (s *Scheduler) Order(name, revision string) map[string]any {
	return map[string]any{
		"creationId": whisk.NewID(), "invocationNamespace": "guest", "revision": revision,
		"action":             map[string]any{"path": "guest", "name": name, "version": "0.0.1"},
		"rootSchedulerIndex": map[string]any{"asString": "0"}, "schedulerHost": rig.ServiceIP, "rpcPort": s.Port,
		"whiskActionMetaData": map[string]any{"exec": map[string]any{"kind": "nodejs:20"}, "limits": whisk.DefaultLimits},
	}
}

// Enqueue adds a controller's message.
func (s *Scheduler) Enqueue(message []byte) { s.queue <- message }

// Waiting counts the messages that no fetch has taken.
func (s *Scheduler) Waiting() int { return len(s.queue) }

// AnswerWith has every fetch answered with that type, such as ActionMismatch, until it is called with none.
func (s *Scheduler) AnswerWith(instead string) { s.locked(func() { s.instead = instead }) }

// Hold keeps fetches open until they get a message, for 25 s at most, or ends that.
func (s *Scheduler) Hold(held bool) { s.locked(func() { s.held = held }) }

// Calls returns those so far, and how many are open.
func (s *Scheduler) Calls() (calls []Call, open int) {
	s.locked(func() { calls, open = slices.Clone(s.calls), s.open })
	return calls, open
}

// Close ends the server.
func (s *Scheduler) Close() { s.server.Stop() }
